"""The usual group metrics, on real images. They show gaps, and cannot say what causes them."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from auditor.bias.resampling import FEWEST_SUBJECTS, Resampler, interval
from auditor.classifier.decisions import Decisions
from auditor.data.encoding import Array, is_discrete
from auditor.results import Estimate, GroupMetrics


class GroupTable:
    """`labels` are indices of classes, if there are any, and `is_positive` goes by class."""

    def __init__(
        self,
        decisions: Decisions,
        labels: Array | None,
        is_positive: list[bool],
        resampler: Resampler,
    ) -> None:
        self.decisions, self.labels, self.resampler = decisions, labels, resampler
        self.is_positive = np.array(is_positive)

    def overall(self) -> GroupMetrics:
        return next(self._compared({(): np.ones(len(self.decisions.positive), bool)}, []))

    def by_group(self, attributes: pd.DataFrame) -> Iterator[GroupMetrics]:
        """Each attribute's levels, or its thirds if continuous; then every pair of attributes."""
        levels = pd.DataFrame(
            {name: self._merged(as_levels(column)) for name, column in attributes.items()}
        )
        everyone = np.arange(len(levels))
        for names in [*combinations(levels, 1), *combinations(levels, 2)]:
            cells = levels.assign(**{"": everyone}).groupby(list(names), observed=True)[""]
            yield from self._compared(
                {key: np.isin(everyone, rows) for key, rows in cells}, list(names)
            )

    def _merged(self, levels: pd.Series) -> pd.Series:
        """Rare levels together, and with the next if they are still few. If they were only left
        out, their figures would follow from the total."""
        sizes = {x: self.resampler.subjects_in((levels == x).to_numpy()) for x in levels.unique()}
        rare = [level for level in sizes if sizes[level] < FEWEST_SUBJECTS]
        if not rare or len(rare) == len(sizes):
            return levels
        name = "rare levels"
        if self.resampler.subjects_in(levels.isin(rare).to_numpy()) < FEWEST_SUBJECTS:
            rare.append(min((x for x in sizes if x not in rare), key=sizes.__getitem__))
            name = f"{rare[-1]}, with rare levels"
        return levels.cat.set_categories(levels.cat.categories.union([name], sort=False)).mask(
            levels.isin(rare), name
        )

    def _compared(
        self, cells: dict[tuple[str, ...], Array], names: list[str]
    ) -> Iterator[GroupMetrics]:
        positive = self.decisions.positive
        shown = {
            key: rows
            for key, rows in cells.items()
            if not names or self.resampler.subjects_in(rows) >= FEWEST_SUBJECTS
        }
        rates = {key: positive[rows].mean() for key, rows in shown.items()}
        draws = {key: self.resampler.shares(positive, rows, 2)[1] for key, rows in shown.items()}
        for key, rows in shown.items():
            ratio = Estimate(reason="no group is ever selected")
            if max(rates.values()) > 0:
                highest = np.max(list(draws.values()), 0)
                ratio = interval(rates[key] / max(rates.values()), draws[key] / highest, 0)
            yield GroupMetrics(
                group=dict(zip(names, key, strict=True)),
                n=int(rows.sum()),
                selection_rate=interval(rates[key], draws[key], 0),
                impact_ratio=ratio,
                **self._against_labels(rows),
            )

    def _against_labels(self, rows: Array) -> dict[str, Estimate]:
        names = "accuracy", "true_positive_rate", "false_positive_rate"
        if self.labels is None:
            return dict.fromkeys(names, Estimate(reason="the table has no label"))
        truly, positive = self.is_positive[self.labels], self.decisions.positive
        rates = (
            self._rate(self.decisions.predicted == self.labels, rows, "image"),
            self._rate(positive, rows & truly, "positive label"),
            self._rate(positive, rows & ~truly, "negative label"),
        )
        return dict(zip(names, rates, strict=True))

    def _rate(self, outcomes: Array, rows: Array, needed: str) -> Estimate:
        if not rows.any():
            return Estimate(reason=f"the group has no {needed}")
        return self.resampler.rate(outcomes, rows)


def as_levels(column: pd.Series) -> pd.Series:
    if is_discrete(column):
        return column
    cuts = sorted({float(f"{cut:.3g}") for cut in column.quantile([1 / 3, 2 / 3])})
    middle = [f"{low:g} to {high:g}" for low, high in combinations(cuts, 2)]
    names = [f"up to {cuts[0]:g}", *middle, f"over {cuts[-1]:g}"]
    return pd.cut(column, [-np.inf, *cuts, np.inf], labels=names)
