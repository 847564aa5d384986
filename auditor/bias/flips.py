"""Flip rate, bias and change in score, with their intervals."""

import numpy as np

from auditor.bias.generator_error import NO_ERROR, GeneratorError
from auditor.bias.resampling import Resampler, interval
from auditor.classifier.decisions import Decisions
from auditor.data.encoding import Array
from auditor.results import Estimate, Flips


def measure_flips(
    before: Decisions,
    after: Decisions,
    rows: Array,
    resampler: Resampler,
    error: GeneratorError = NO_ERROR,
    widening: float = 1.0,
) -> Flips:
    """The figures over the marked rows.

    `widening` stretches the sampling error. The correction for the generator's error scales the
    flips that were seen, so that the figures still add up.
    """
    if not rows.any():
        return undefined_flips("no row is eligible")
    outcomes = after.positive - before.positive + 1
    down, _, up = np.bincount(outcomes[rows], minlength=3) / rows.sum()
    downs, _, ups = resampler.shares(outcomes, rows, 3)
    downs, ups = down + widening * (downs - down), up + widening * (ups - up)
    lean = (up - down) / (up + down) if up + down else 0.0

    def corrected(up: Array, down: Array, shift: Array | float, doubt: Array | float) -> Array:
        bias = np.clip(up - down + shift, -1, 1)
        rate = np.clip(up + down + lean * shift + doubt, np.abs(bias), 1)
        return np.array([bias, rate, (rate + bias) / 2, (rate - bias) / 2])

    # Where nothing flipped, only a clear correction may say that something would have.
    is_clear = up + down > 0 or abs(error.bias.mean()) > error.bias.std()
    centre = corrected(up, down, error.bias.mean() * is_clear, 0)
    draws = corrected(ups, downs, error.bias, error.unchecked)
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
        score_change=interval(mean, mean + widening * (moved / counted - mean) + error.unchecked),
    )


def undefined_flips(reason: str, count: int = 0) -> Flips:
    figures = Flips.model_fields.keys() - {"n"}
    return Flips(n=count, **dict.fromkeys(figures, Estimate(reason=reason)))
