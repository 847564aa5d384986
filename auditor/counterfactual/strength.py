"""How hard to push an edit (until a probe reads it as it reads real images), and how carefully."""

from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import torch

from auditor.counterfactual.abduction import abduct
from auditor.counterfactual.generator.flow import Manner
from auditor.counterfactual.generator.layered import LayeredGenerator
from auditor.counterfactual.prediction import ROUND_TRIPS, counterfactuals, predict, round_trip
from auditor.data.encoding import Array
from auditor.data.rows import Rows
from auditor.data.shelf import pixels_of
from auditor.device import batches
from auditor.probes.expectation import Expectation, reach
from auditor.probes.probe import Probe

STRENGTHS = (1.0, 1.25, 1.5, 2.0, 2.5)
WORTHWHILE = 0.015  # a smaller gain in reach is not worth the damage that guidance does
FEWEST_TRIED, MOST_TRIED = 20, 192
MILD = 1.1  # more guidance over long steps overshoots in what the probe does not read
FORGETFUL = 0.5  # a round trip that leaves more of the edit may call for careful steps
WORTH_CARE = 0.1  # if they leave this much less


def tuning_rows(rows: Rows, seed: int) -> Array:
    """Fitting rows that the tuner is not trained on, so that its readings of them are honest."""
    order = np.random.default_rng(seed).permutation(rows.subjects.max() + 1)
    return np.sort(np.argsort(order[rows.subjects], kind="stable")[: min(3000, len(rows) // 5)])


def tried_rows(pixels: int, is_rough: bool = False) -> int:
    return max(FEWEST_TRIED, min(2**22 // pixels, MOST_TRIED) // (3 if is_rough else 1))


class Tuner:
    def __init__(self, probe: Probe, fitting: Rows, seed: int) -> None:
        rows = tuning_rows(fitting, seed)
        self.probe, self.attributes = probe, fitting.attributes.iloc[rows]
        self.images = fitting.only(rows).images
        self.readings = probe.read(self.images)
        self.expect = Expectation(self.attributes, self.readings)

    def manner(
        self,
        generator: LayeredGenerator,
        targets: pd.DataFrame,
        names: list[str],
        is_rough: bool = False,
    ) -> Manner:
        """`targets` are the tuning rows' attributes after an intervention on `names`."""
        quick, careful = (generator.with_manner(is_careful=each) for each in (False, True))
        strength = self.strength(quick, targets, names, is_rough)
        if strength <= MILD and (
            is_rough or not self._forgets(quick.with_manner(strength=strength), targets)
        ):
            return Manner(strength)
        return Manner(self.strength(careful, targets, names, is_rough), is_careful=True)

    def _forgets(self, generator: LayeredGenerator, targets: pd.DataFrame) -> bool:
        """Long steps can lose what is particular to an image, such as where its ruler lay."""
        names = generator.guided(list(targets))
        rows = np.flatnonzero((targets[names] != self.attributes[names]).any(axis=1))[:ROUND_TRIPS]
        if not len(rows):
            return False
        images, real, targets = self.images[rows], self.attributes.iloc[rows], targets.iloc[rows]

        def left_over(is_careful: bool) -> float:
            tried = generator.with_manner(is_careful=is_careful)
            edits = counterfactuals(tried, images, real, targets)
            return round_trip(tried, images, edits, real, targets)

        quick = left_over(False)
        return quick > FORGETFUL and left_over(True) < quick - WORTH_CARE

    def strength(
        self,
        generator: LayeredGenerator,
        targets: pd.DataFrame,
        names: list[str],
        is_rough: bool = False,
    ) -> float:
        names = generator.guided(names)
        rows = np.flatnonzero((targets[names] != self.attributes[names]).any(axis=1))
        if len(rows) < FEWEST_TRIED:
            return 1.0
        pixels = pixels_of(self.images)
        rows = rows[: tried_rows(pixels, is_rough)]
        real, targets = self.attributes.iloc[rows], targets.iloc[rows]
        abductions = [
            (abduct(generator, self.images[rows[part]], real.iloc[part]), targets.iloc[part])
            for part in batches(len(rows), pixels)
        ]

        def moves(before: dict[str, Array], after: dict[str, Array]) -> Array:
            scales = {name: self.probe.scales.get(name, (0, 1))[1] for name in names}
            return np.hstack([(after[name] - before[name]) / scales[name] for name in names])

        expected = moves(self.expect(real).values, self.expect(targets).values)

        @cache
        def reached(strength: float) -> float:
            guided = generator.with_manner(strength=strength)
            edits = torch.cat([predict(guided, *each) for each in abductions])
            return reach(moves(self.readings[rows].values, self.probe.read(edits).values), expected)

        for weaker, stronger in pairwise(STRENGTHS):
            if reached(weaker) >= 1 or reached(stronger) - reached(weaker) < WORTHWHILE:
                return weaker
            if reached(stronger) > 1:
                return round(
                    float(np.interp(1, [reached(weaker), reached(stronger)], [weaker, stronger])), 2
                )
        return STRENGTHS[-1]
