"""One classifier under one test: both witnesses, the checks, the groups and the verdict."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from auditor.bias.adjustment import Outcome, Witness
from auditor.bias.checks import Edited, Inspection, Inspector
from auditor.bias.flips import measure_flips, undefined_flips
from auditor.bias.generator_error import UNTRUSTED, Prior, generator_error, widening_for
from auditor.bias.resampling import FEWEST_SUBJECTS, TOO_FEW
from auditor.bias.verdicts import Evidence, rule
from auditor.classifier.decisions import Decisions
from auditor.config import Test
from auditor.counterfactual.edits import Edits
from auditor.data.dataset import Dataset
from auditor.data.encoding import Array, is_discrete, is_ordered, positions
from auditor.data.questions import describe_change, describe_where
from auditor.probes.probe import Readings
from auditor.results import ClassFlip, Estimate, Flips, Group, TestResult

SMALLEST_GROUP = 100


@dataclass(frozen=True)
class _Split:
    attribute: str
    value: str
    rows: Array


class Assessor:
    """Holds what all tests of one classifier share. `before` has its real decisions."""

    def __init__(
        self,
        dataset: Dataset,
        before: Decisions,
        classes: list[str],
        readings: Readings,
        seed: int,
    ) -> None:
        self.audited, self.classes = dataset.audited, classes
        self.real, self.readings = self.audited.attributes, readings
        self.before, self.has_label = before, dataset.label is not None
        self.inspector = Inspector.of(dataset, readings, seed)
        self.adjustment, self.resampler = (
            self.inspector.adjustment,
            self.inspector.adjustment.resampler,
        )
        self.decision_model = self.adjustment.decision_model(self.before.positive)
        self.sensitivity = {name: self._sensitivity(name) for name in self.real}

    def assess(
        self, test: Test, edits: Edits | None, after: Decisions, unlearnt: float = 0
    ) -> TestResult:
        """`after` holds the decision on every audited row, edited where the test changes it.

        `unlearnt` is the flip rate that the model had before it was trained on such edits.
        """
        rows = np.zeros(len(self.audited), bool)
        if edits:
            rows[edits.rows[edits.eligible(test, self.audited)]] = True
        if not edits or not rows.any():
            return self._unmeasured(test, undefined_flips("no row is eligible"))
        if self.resampler.subjects_in(rows) < FEWEST_SUBJECTS:
            return self._unmeasured(test, undefined_flips(TOO_FEW, int(rows.sum())))
        targets = edits.targets
        readings = self.readings.replacing(edits.rows, edits.readings)
        edited = Edited(rows, targets, self.adjustment.features(targets), readings)
        inspection = self.inspector.inspect(edited, test.acted_on, edits.round_trip)
        outcome = Outcome(
            self.before.positive,
            after.positive,
            *map(self._chance, (self.adjustment.real, edited.features)),
        )

        def witness(rows: Array, *conditions: str) -> Witness | None:
            # Selecting on a label outside the graph is selecting on the image itself.
            if not {*conditions, *test.where} <= {*self.real}:
                return None
            return self.adjustment.witness(outcome, edited.features, rows.astype(float))

        heard = witness(rows)
        error = generator_error(self._prior(outcome, inspection, rows, unlearnt), heard)
        splits = list(self._splits(test, targets, rows))
        widening, groups = widening_for(len(splits)), []
        for split in splits:
            prior = self._prior(outcome, inspection, split.rows, unlearnt)
            prior = replace(prior, scale=math.hypot(prior.scale, error.bias.mean()))
            own = generator_error(prior, witness(split.rows, split.attribute), widening)
            flips = measure_flips(self.before, after, split.rows, self.resampler, own, widening)
            groups.append(Group(attribute=split.attribute, value=split.value, **dict(flips)))

        flips = measure_flips(self.before, after, rows, self.resampler, error)
        counted = measure_flips(self.before, after, rows, self.resampler).bias
        is_constant = len(np.unique(self.before.positive)) == 1
        evidence = Evidence(counted, inspection.failed, error.disputed, is_constant, self.has_label)
        return TestResult(
            **dict(flips),
            **_described(test),
            **vars(rule(flips, groups, test.tolerance, evidence)),
            generator_bias=counted,
            real_image_bias=_as_estimate(heard),
            class_flip_rate=self._class_flip_rate(flips.flip_rate, after, rows),
            class_flips=tuple(self._class_flips(after, rows)),
            groups=tuple(groups),
            checks=inspection.checks,
            strength=edits.manner.strength,
        )

    def _unmeasured(self, test: Test, flips: Flips) -> TestResult:
        ruling = rule(flips, [], test.tolerance, Evidence(flips.bias))
        return TestResult(
            **dict(flips),
            **_described(test),
            **vars(ruling),
            generator_bias=flips.bias,
            real_image_bias=flips.bias,
            class_flip_rate=flips.bias,
            class_flips=(),
            groups=(),
            checks=(),
            strength=1.0,
        )

    def _prior(
        self, outcome: Outcome, inspection: Inspection, rows: Array, unlearnt: float
    ) -> Prior:
        if inspection.failed:
            return UNTRUSTED
        flipped = outcome.after != outcome.before
        thin = rows & inspection.unsupported
        response = flipped[rows].mean()
        # Edits there may miss what the classifier answers to, so their flips are only a floor.
        expected = np.abs(outcome.expected_after - outcome.expected_before)
        possible = max(flipped[thin].sum(), response * thin.sum(), expected[thin].sum())
        return Prior.of(
            response=response,
            miss=inspection.shortfall,
            round_trip=inspection.round_trip,
            leaked=sum(size * self.sensitivity[name] for name, size in inspection.leaks.items()),
            unlearnt=unlearnt,
            unsupported=possible / rows.sum(),
        )

    def _chance(self, features: Array) -> Array:
        return np.asarray(self.decision_model.predict_proba(features)[:, 1])

    def _sensitivity(self, name: str) -> float:
        """How much the share of positive decisions differs over an attribute's usual range."""
        column, means = self.real[name], []
        usual = (
            column.value_counts().index[:4]
            if is_discrete(column)
            else column.quantile([0.16, 0.84])
        )
        sample = self.real.iloc[:: max(1, len(self.real) // 500)]
        for value in usual:
            moved = sample.assign(**{name: pd.Series(value, sample.index, column.dtype)})
            means.append(self._chance(self.adjustment.features(moved)).mean())
        return float(np.ptp(means))

    def _splits(self, test: Test, targets: pd.DataFrame, rows: Array) -> Iterator[_Split]:
        splits = [
            _Split(name, level, rows & (positions(column) == code))
            for name, column in self.audited.columns.items()
            if is_discrete(column)
            for code, level in enumerate(column.cat.categories)
        ]
        for name in test.acted_on:
            if is_ordered(targets[name]):
                before, after = positions(self.real[name]), positions(targets[name])
                splits += [
                    _Split(name, "rose", rows & (after > before)),
                    _Split(name, "fell", rows & (after < before)),
                ]
        # A group of all the rows is the test itself, and no further comparison.
        large = (split for split in splits if SMALLEST_GROUP <= split.rows.sum() < rows.sum())
        return (x for x in large if self.resampler.subjects_in(x.rows) >= FEWEST_SUBJECTS)

    def _class_flip_rate(self, across: Estimate, after: Decisions, rows: Array) -> Estimate:
        """The flips across the decision, plus those between two classes on one side of it."""
        if len(self.classes) == 2:
            return across
        same_side = after.positive == self.before.positive
        extra = self.resampler.rate(same_side & (after.predicted != self.before.predicted), rows)
        ends = ("estimate", "low", "high")
        estimate, low, high = (min(getattr(across, end) + getattr(extra, end), 1) for end in ends)
        return Estimate(estimate=estimate, low=low, high=high)

    def _class_flips(self, after: Decisions, rows: Array) -> Iterator[ClassFlip]:
        pairs = Counter(zip(self.before.predicted[rows], after.predicted[rows], strict=True))
        for (old, new), count in sorted(pairs.items()):
            if old != new:
                rate = count / rows.sum()
                yield ClassFlip(source=self.classes[old], target=self.classes[new], rate=rate)


def _described(test: Test) -> dict[str, Any]:
    wording = {"change": describe_change(test), "where": describe_where(test)}
    return test.model_dump(include={"name", "tolerance", "accepted"}) | wording


def _as_estimate(witness: Witness | None) -> Estimate:
    if not witness:
        return Estimate(reason="the test selects on a label that is not held")
    low, estimate, high = np.clip(witness.effect + 1.96 * witness.error * np.arange(-1, 2), -1, 1)
    return Estimate(estimate=estimate, low=low, high=high)
