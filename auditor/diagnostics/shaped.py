"""An attribute with a prior: the settings that it is tried at, and the images for each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.config import Prior, Test
from auditor.counterfactual.action import AttributeSCM
from auditor.data.encoding import Array, positions
from auditor.diagnostics.dials import Dial, Setting


@dataclass(frozen=True)
class Shaped:
    prior: Prior
    settings: list[Setting]
    wanted: Array  # log-odds at each setting, up to a constant
    reference: Setting
    guide: Test

    @classmethod
    def of(cls, prior: Prior, dials: list[Dial], real: pd.DataFrame) -> "Shaped":
        """`prior` has its levels spelled as in the table."""
        (dial,) = (each for each in dials if each.name == prior.attribute)

        def places(values: list[Setting]) -> Array:
            return positions(pd.Series(values, dtype=real[dial.name].dtype))

        settings, wanted = dial.settings, np.zeros(len(dial.settings))
        if prior.curve:
            stated: list[Setting] = [value for value, _ in prior.curve]
            settings = settings if dial.is_ordered else stated
            order, heights = np.argsort(places(stated)), np.array([x for _, x in prior.curve])
            wanted = np.interp(places(settings), places(stated)[order], heights[order])
        reference = dial.contrasts[0][0] if prior.reference is None else prior.reference
        return cls(prior, settings, wanted, reference, dial.guide(settings[-1]))

    def targets(
        self, scm: AttributeSCM, real: pd.DataFrame, values: object, seed: int
    ) -> pd.DataFrame:
        """The rows with the attribute at one value, or at one for each row."""
        name, effect = self.prior.attribute, self.prior.effect
        followed = scm.intervene(real, set={name: values}, seed=seed)
        if effect == "total":
            return followed
        if effect == "natural direct":
            real = scm.intervene(real, set={name: self.reference}, seed=seed)
        return real.assign(**{name: followed[name]})
