"""Flip rate, bias and change in score, with their intervals."""

import numpy as np

from auditor.bias.resampling import DRAWS, Resampler, interval
from auditor.classifier.decisions import Decisions
from auditor.data.encoding import Array
from auditor.results import Estimate, Flips

NO_ERROR = np.zeros(DRAWS)


def measure_flips(
    before: Decisions,
    after: Decisions,
    rows: Array,
    resampler: Resampler,
    error: Array = NO_ERROR,
    widening: float = 1.0,
) -> Flips:
    """The figures over the marked rows.

    `error` holds draws of the true bias minus the counted one, and `widening` stretches the
    sampling error. The correction scales the flips that were seen, so the figures still add up.
    """
    if not rows.any():
        return undefined_flips("no row is eligible")
    outcomes = after.positive - before.positive + 1
    down, _, up = np.bincount(outcomes[rows], minlength=3) / rows.sum()
    downs, _, ups = resampler.shares(outcomes, rows, 3)
    downs, ups = down + widening * (downs - down), up + widening * (ups - up)
    lean = (up - down) / (up + down) if up + down else 0.0
    # Flips in both directions can be wrong without touching the bias.
    unsigned = np.sqrt(1 - lean**2) * np.roll(error - error.mean(), 1)

    def corrected(up: Array, down: Array, error: Array, unsigned: Array) -> Array:
        bias = np.clip(up - down + error, -1, 1)
        rate = np.clip(up + down + lean * error + unsigned, np.abs(bias), 1)
        return np.array([bias, rate, (rate + bias) / 2, (rate - bias) / 2])

    shift = error.mean() if up + down or np.abs(error.mean()) > error.std() else 0.0
    centre, draws = (
        corrected(up, down, np.array(shift), np.array(0)),
        corrected(ups, downs, error, unsigned),
    )
    shares = [Estimate(reason="no decision flipped")] * 2
    if centre[1] > 0:
        shares = [
            interval(centre[k] / centre[1], draws[k] / draws[1].clip(1e-9), 0) for k in (2, 3)
        ]

    moves = (after.score - before.score) * rows
    moved, counted = resampler.sums(np.column_stack([moves, rows]))
    mean = moves.sum() / rows.sum()
    return Flips(
        n=int(rows.sum()),
        bias=interval(centre[0], draws[0]),
        flip_rate=interval(centre[1], draws[1], 0),
        up=interval(centre[2], draws[2], 0),
        down=interval(centre[3], draws[3], 0),
        up_share=shares[0],
        down_share=shares[1],
        # The score gets no correction of its own, but is no surer than the decisions are.
        score_change=interval(mean, mean + widening * (moved / counted - mean) + error),
    )


def undefined_flips(reason: str) -> Flips:
    figures = Flips.model_fields.keys() - {"n"}
    return Flips(n=0, **dict.fromkeys(figures, Estimate(reason=reason)))
