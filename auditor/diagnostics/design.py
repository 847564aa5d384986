"""The versions of a sample of images that the diagnostics need. None depends on a classifier."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from auditor.config import Test
from auditor.counterfactual.action import AttributeSCM
from auditor.data.dataset import Dataset
from auditor.data.encoding import positions
from auditor.diagnostics.dials import Dial, Setting, dials_of
from auditor.diagnostics.shaped import Shaped

FEWEST_ROWS, MOST_ROWS = 48, 1000
RENDERINGS = 11_000  # at 64 px, for 4,000 fitting rows
SWEPT_SHARE = 0.2  # of the sample, for the versions in which all attributes but one change


@dataclass(frozen=True)
class Version:
    targets: pd.DataFrame
    guide: Test | None  # sets the edit's strength


class Design:
    """`versions` are keyed by their kind, their attribute and what else tells them apart."""

    def __init__(self, dataset: Dataset, scm: AttributeSCM, real: pd.DataFrame, seed: int) -> None:
        self.dials, self.scm, self.real, self.seed = dials_of(dataset), scm, real, seed
        self.swept = np.arange(len(real)) < max(SWEPT_SHARE * len(real), FEWEST_ROWS / 2)
        self.versions = {key: each for dial in self.dials for key, each in self._versions(dial)}
        self.shaped = [Shaped.of(prior, self.dials, real) for prior in dataset.priors]
        for place, each in enumerate(self.shaped):
            for setting in each.settings:
                targets = each.targets(scm, real, setting, seed)
                self.versions["prior", place, setting] = Version(targets, each.guide)

    def renderings(self) -> int:
        distinct = {
            pd.util.hash_pandas_object(each.targets).sum(): (each.targets != self.real)
            .any(axis=1)
            .sum()
            for each in self.versions.values()
        }
        return int(sum(distinct.values()))

    def farthest(self, dial: Dial) -> pd.Series:
        """For each row, the setting that is farthest from its own; of unordered ones, the next."""
        column = self.real[dial.name]
        settings = pd.Series(dial.settings, dtype=column.dtype, name=dial.name)
        distances = positions(settings).astype(float) - positions(column)[:, None]
        chosen = (np.abs(distances) if dial.is_ordered else distances > 0).argmax(1)
        return settings[chosen].set_axis(column.index)

    def _versions(self, dial: Dial) -> Iterator[tuple[tuple[Any, ...], Version]]:
        name, totals = dial.name, {}
        for setting in dial.settings:
            alone = self._with(self.real, name, setting)
            yield ("alone", name, setting), Version(alone, dial.guide(setting))
        for setting in dial.checked:
            totals[setting] = self._followed({name: setting})
            yield ("total", name, setting), Version(totals[setting], dial.guide(setting))
        for reference, other in dial.contrasts if dial.mediators else ():
            direct = self._with(totals[reference], name, other)
            yield ("direct", name, other), Version(direct, dial.guide(other))
            indirect = self._with(totals[other], name, reference)
            yield ("indirect", name, other), Version(indirect, dial.guide(reference))
            for mediator in dial.mediators:
                # The other children keep the values that they have under the reference.
                held = {child: totals[reference][child] for child in dial.mediators}
                through = self._followed(
                    held | {name: reference, mediator: totals[other][mediator]}
                )
                yield ("through", name, other, mediator), Version(through, dial.guide(reference))
        if len(self.dials) > 1:
            others = self.real.assign(**{x.name: self.farthest(x) for x in self.dials if x != dial})
            is_swept = pd.Series(self.swept, self.real.index)
            yield ("others", name), Version(others.where(is_swept, self.real, axis=0), None)

    def _followed(self, values: Mapping[str, Any]) -> pd.DataFrame:
        return self.scm.intervene(self.real, set=values, seed=self.seed)

    @staticmethod
    def _with(table: pd.DataFrame, name: str, setting: Setting) -> pd.DataFrame:
        return table.assign(**{name: pd.Series(setting, table.index, table[name].dtype)})


def renderings_per_row(dataset: Dataset, scm: AttributeSCM) -> float:
    """With one for its abduction."""
    pilot = dataset.audited.attributes.iloc[dataset.audited.sample(200)]
    return 1 + Design(dataset, scm, pilot, 0).renderings() / len(pilot)


def sample_size(dataset: Dataset, scm: AttributeSCM, effort: float) -> int:
    """As many rows as keep the diagnostics a small part of a first audit's time."""
    audited = dataset.audited
    per_row = renderings_per_row(dataset, scm)
    by_size = min(1.5, (64**2 / math.prod(audited.shape[1:])) ** 0.75)
    by_fit = min(effort, 1) * min(1.5, (len(dataset.fitting) / 4000) ** 0.5)
    rows = np.clip(RENDERINGS * by_size * by_fit / per_row, FEWEST_ROWS, MOST_ROWS)
    return min(int(float(f"{rows:.2g}")), len(audited))
