"""The settings at which each attribute is tried."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.config import Test
from auditor.data.dataset import Dataset
from auditor.data.encoding import is_discrete, is_ordered

GRID, MOST_LEVELS, MOST_CONTRASTS = 7, 8, 3
Setting = str | float


@dataclass(frozen=True)
class Dial:
    """An attribute, and the settings at which it is tried."""

    name: str
    settings: list[Setting]  # in order, if it has one
    is_ordered: bool
    contrasts: list[tuple[Setting, Setting]]  # from a reference to another setting
    mediators: list[str]

    @property
    def checked(self) -> list[Setting]:
        """The settings whose edits are inspected, and between which its effect is taken."""
        return list(self.contrasts[0]) if self.is_ordered else self.settings

    def guide(self, setting: Setting) -> Test:
        # One strength for a whole curve, so that it has no steps of our making.
        return Test(
            name=self.name, set={self.name: self.checked[1] if self.is_ordered else setting}
        )


def dials_of(dataset: Dataset) -> list[Dial]:
    dials = []
    for name, column in dataset.fitting.attributes.items():
        if name == dataset.label:
            continue
        settings = _settings(column)
        if not is_discrete(column):
            inner = len(settings) // 4
            contrasts = [(settings[inner], settings[-1 - inner])]
        elif is_ordered(column) or len(settings) == 2:
            contrasts = [(settings[0], settings[-1])]
        else:
            first, *others = column.value_counts().index[: min(len(settings), MOST_CONTRASTS + 1)]
            contrasts = [(first, other) for other in others]
        mediators = sorted(dataset.graph.successors(name))
        dials.append(Dial(name, settings, is_ordered(column), contrasts, mediators))
    return dials


def _settings(column: pd.Series) -> list[Setting]:
    if is_discrete(column):
        counts = column.value_counts()
        seen = [level for level in column.cat.categories if counts[level]]
        common = [level for level in seen if counts[level] >= 0.01 * len(column)]
        common = common if len(common) > 1 else seen
        if is_ordered(column):
            places = np.linspace(0, len(common) - 1, min(len(common), MOST_LEVELS))
            return [common[round(place)] for place in places]
        return [level for level in common if level in counts.index[:MOST_LEVELS]]
    low, high = column.quantile([0.02, 0.98])
    low, high = (low, high) if low < high else (column.min(), column.max())
    digits = 2 - math.floor(math.log10(high - low))
    return sorted({round(float(each), digits) for each in np.linspace(low, high, GRID)})
