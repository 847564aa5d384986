"""Did the edits do what was asked, and only that? The judge and the table say."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.covariance import LedoitWolf
from sklearn.neighbors import NearestNeighbors

from auditor.bias.adjustment import Adjustment, Outcome
from auditor.bias.resampling import Resampler
from auditor.data.dataset import Dataset
from auditor.data.encoding import (
    Array,
    Encoding,
    at_most,
    is_discrete,
    is_ordered,
    positions,
    residuals,
    span_of,
)
from auditor.probes.expectation import Expectation, reach
from auditor.probes.probe import Readings
from auditor.results import Check, ProbeError

VISIBLE = 0.15  # correlation of reading and attribute, with the other attributes held equal
LEAST_REACH, MOST_REACH = 0.7, 1.4
MOST_LEAKAGE = 0.2
MOST_UNREAL = 0.5
MOST_LEFT_OVER = 0.9
NEIGHBOURS = 5
HANDFUL = 30  # rows
FEWEST_EXAMPLES = 10  # of a level, for an edit to it to be learnt
SURE = 2.5  # standard errors


@dataclass(frozen=True)
class Edited:
    """All audited rows after an intervention; those not marked are as they were."""

    rows: Array
    attributes: pd.DataFrame
    features: Array  # of the attributes, for the adjustment
    readings: Readings


@dataclass(frozen=True)
class Inspection:
    checks: tuple[Check, ...]
    shortfall: float  # the largest miss of a target, as a share of the way
    leaks: dict[str, float]  # by attribute: side effects beyond chance, as a share of a full change
    unsupported: Array  # by row
    round_trip: float

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if check.passed is False]


class Inspector:
    """Knows how the judge reads real audited images, and which attributes the fitting rows have."""

    def __init__(
        self, fitting: pd.DataFrame, real: pd.DataFrame, readings: Readings, adjustment: Adjustment
    ) -> None:
        self.real, self.readings, self.adjustment = real, readings, adjustment
        self.expect = Expectation(real, readings)
        self.expected = self.expect(real)
        self.visibility = {name: _visibility(real, name, readings.values[name]) for name in real}
        self.fitting, self.encoding = fitting, Encoding(fitting)
        self.neighbours = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(
            self.encoding(at_most(fitting))
        )
        remoteness = self._remoteness(real)
        self.usual_remoteness = np.quantile(remoteness, 0.95) + 1e-6
        self.supported_within = np.maximum(remoteness + 1e-6, self.usual_remoteness)
        self.spread = LedoitWolf().fit(readings.features - self.expected.features)
        self.real_within = np.quantile(
            self.spread.mahalanobis(readings.features - self.expected.features), 0.99
        )

    @classmethod
    def of(cls, dataset: Dataset, readings: Readings, seed: int) -> "Inspector":
        real, resampler = dataset.audited.attributes, Resampler(dataset.audited.clusters, seed)
        return cls(dataset.fitting.attributes, real, readings, Adjustment(real, resampler))

    def inspect(self, edited: Edited, acted_on: list[str], round_trip: float) -> Inspection:
        expected = self.expect(edited.attributes)
        changed = (edited.attributes != self.real).mul(edited.rows, axis=0)
        tested = [name for name in acted_on if changed[name].any()]
        followers = [name for name in self.real if name not in acted_on and changed[name].any()]
        unsupported = edited.rows.copy()
        unsupported[edited.rows] = ~self.is_supported(edited.attributes[edited.rows], edited.rows)
        reaches = [
            self._reach(name, edited, expected, changed[name].to_numpy())
            for name in tested + followers
            if self._is_visible(name)
        ]
        signs, stayed = _directions(self.real, edited, tested), (~changed).mul(edited.rows, axis=0)
        leaks = {
            name: self._leak(name, edited, expected, signs * stayed[name].to_numpy())
            for name in self.real
            if stayed[name].sum() >= min(HANDFUL, edited.rows.sum()) and self._is_visible(name)
        }
        checks = (
            *map(self._visible, tested),
            *reaches,
            *(check for check, _ in leaks.values()),
            self._support(edited, tested, unsupported[edited.rows].mean()),
            self._realism(edited, expected, edited.rows & ~unsupported),
            _round_trip(round_trip),
        )
        misses = [abs(1 - (check.value or 0)) for check in reaches if check.attribute in tested]
        beyond_chance = {name: size for name, (_, size) in leaks.items()}
        return Inspection(checks, max(misses, default=0), beyond_chance, unsupported, round_trip)

    def is_supported(self, attributes: pd.DataFrame, rows: Array | None) -> Array:
        """Whether fitting rows lie near, for edits of those audited rows, or of other images."""
        within = self.usual_remoteness if rows is None else self.supported_within[rows]
        return np.asarray(self._remoteness(attributes) <= within)

    def judge_errors(self) -> Iterator[ProbeError]:
        for name, column in self.real.items():
            truth, read = positions(column), self.readings.values[name]
            if is_discrete(column):
                wrong = pd.Series(read.argmax(1) != truth).groupby(truth).mean()
                yield ProbeError(
                    attribute=name,
                    measure="balanced error rate",
                    error=wrong.mean(),
                    guessing=1 - 1 / len(wrong),
                )
            else:
                error, guessing = (np.abs(truth - x).mean() for x in (read[:, 0], np.median(truth)))
                yield ProbeError(
                    attribute=name, measure="mean absolute error", error=error, guessing=guessing
                )

    def _is_visible(self, name: str) -> bool:
        return bool(self.visibility[name] > max(VISIBLE, 3 / np.sqrt(len(self.real))))

    def _visible(self, name: str) -> Check:
        passed, value = self._is_visible(name), self.visibility[name]
        reason = (
            f"The judge {'can' if passed else 'cannot'} read {name} off real images "
            f"(correlation {value:.2f}, with the other attributes held equal)."
        )
        return Check(name="visible", attribute=name, value=value, passed=passed, reason=reason)

    def _reach(self, name: str, edited: Edited, expected: Readings, rows: Array) -> Check:
        outcome = self._outcome(name, edited, expected)
        wanted = (outcome.expected_after - outcome.expected_before) * rows[:, None]
        value = reach(outcome.after - outcome.before, wanted)
        # On a handful of rows a miss says nothing, and cannot move the bias either.
        passed = (
            LEAST_REACH <= value <= MOST_REACH
            if rows.sum() >= min(HANDFUL, edited.rows.sum())
            else None
        )
        reason = f"The edits move {name} {value:z.0%} as far as real images differ."
        return Check(name="reach", attribute=name, value=value, passed=passed, reason=reason)

    def _leak(
        self, name: str, edited: Edited, expected: Readings, signs: Array
    ) -> tuple[Check, float]:
        """How far the edits move an attribute that should stay, beyond what real images show."""
        outcome, sizes = self._outcome(name, edited, expected), []
        for level, step in enumerate(_full_steps(self.real[name], outcome.before)):
            if step > 0:
                column = Outcome(*(each[:, level] for each in vars(outcome).values()))
                witness = self.adjustment.witness(
                    column, edited.features, signs, 2 * column.before.std()
                )
                # A reading that does not move is no leak, whatever real images would suggest.
                moved = abs(witness.effect - witness.gap)
                size = min(abs(witness.gap), moved)
                sizes.append(
                    (
                        max(min(abs(witness.gap) - SURE * witness.gap_error, moved), 0) / step,
                        size / step,
                    )
                )
        sure, value = max(sizes, default=(0.0, 0.0))
        reason = f"The edits move {name}, which should stay, by {value:.0%} of a full change."
        check = Check(
            name="leakage", attribute=name, value=value, passed=sure <= MOST_LEAKAGE, reason=reason
        )
        return check, sure

    def _support(self, edited: Edited, tested: list[str], share: float) -> Check:
        """A rare combination only widens the interval, but an unseen level cannot be drawn."""
        for name in filter(lambda name: is_discrete(self.real[name]), tested):
            level = edited.attributes[name][edited.rows].mode().iloc[0]
            if (seen := (self.fitting[name] == level).sum()) < FEWEST_EXAMPLES:
                reason = f"Only {seen} fitting rows show {name} = {level}."
                return Check(
                    name="support", attribute=name, value=share, passed=False, reason=reason
                )
        reason = f"{share:.0%} of the edits ask for attributes that the fitting rows hardly show."
        return Check(name="support", value=share, passed=None, reason=reason)

    def _realism(self, edited: Edited, expected: Readings, rows: Array) -> Check:
        if rows.sum() < 10:
            reason = "Too few edits have real images with their attributes to be compared with."
            return Check(name="realism", value=None, passed=None, reason=reason)
        novelty = self.spread.mahalanobis((edited.readings.features - expected.features)[rows])
        value = float((novelty > self.real_within).mean())
        reason = f"{value:.0%} of the edits look stranger to the judge than 99% of real images do."
        return Check(name="realism", value=value, passed=value <= MOST_UNREAL, reason=reason)

    def _outcome(self, name: str, edited: Edited, expected: Readings) -> Outcome:
        sources = self.readings, edited.readings, self.expected, expected
        return Outcome(*(each.values[name] for each in sources))

    def _remoteness(self, attributes: pd.DataFrame) -> Array:
        distinct, inverse = np.unique(self.encoding(attributes), axis=0, return_inverse=True)
        return np.asarray(self.neighbours.kneighbors(distinct)[0][inverse, -1])


def _round_trip(share: float) -> Check:
    reason = f"Changing back leaves {share:.0%} of the edit in the pixels."
    return Check(name="round_trip", value=share, passed=share <= MOST_LEFT_OVER, reason=reason)


def _visibility(real: pd.DataFrame, name: str, readings: Array) -> float:
    column, others = real[name], span_of(real, real.columns.drop(name))
    values = positions(column)[:, None]
    truth = (values == np.arange(readings.shape[1])) * 1.0 if is_discrete(column) else values
    left, read = residuals(truth, others), residuals(readings, others)
    # An attribute that the others determine has nothing of its own to show.
    if np.square(left).sum() <= 1e-3 * np.square(truth - truth.mean(0)).sum():
        return 0.0
    return float((left * read).sum() / max(np.linalg.norm(left) * np.linalg.norm(read), 1e-12))


def _full_steps(column: pd.Series, readings: Array) -> Iterator[float]:
    """How far each reading moves with its level, or over two standard deviations."""
    values = positions(column)
    for level, reading in enumerate(readings.T):
        if not is_discrete(column):
            yield 2 * np.cov(values, reading)[0, 1] / values.std()
        elif min((values == level).sum(), (values != level).sum()) < FEWEST_EXAMPLES:
            yield 0.0
        else:
            yield reading[values == level].mean() - reading[values != level].mean()


def _directions(real: pd.DataFrame, edited: Edited, tested: list[str]) -> Array:
    """−1 where an ordered attribute falls, so that opposite side effects do not cancel."""
    for name in tested:
        if is_ordered(real[name]):
            fell = positions(edited.attributes[name]) < positions(real[name])
            return np.asarray(np.where(fell, -1.0, 1.0) * edited.rows)
    return edited.rows.astype(float)
