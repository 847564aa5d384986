"""The counterfactuals of one intervention, for every audited row that it changes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from auditor.config import Test
from auditor.counterfactual.action import AttributeSCM
from auditor.counterfactual.generator.flow import Manner
from auditor.data.encoding import Array
from auditor.data.images import Pictures
from auditor.data.questions import matches
from auditor.data.rows import Originals, Rows
from auditor.data.shelf import Shelf
from auditor.probes.probe import Readings

IMAGES, FIGURES = "images.npy", "figures.safetensors"


@dataclass(frozen=True)
class Plan:
    rows: Array  # the audited rows in which an attribute that the test acts on changes
    targets: pd.DataFrame  # of all audited rows; the others keep their attributes

    @classmethod
    def of(cls, test: Test, scm: AttributeSCM, real: pd.DataFrame, seed: int) -> "Plan":
        targets = scm.intervene(real, set=test.set, shift=test.shift, seed=seed)
        changed = (targets[test.acted_on] != real[test.acted_on]).any(axis=1)
        return cls(np.flatnonzero(changed), targets.where(changed, real, axis=0))


@dataclass(frozen=True)
class Edits:
    rows: Array
    targets: pd.DataFrame  # of all audited rows
    images: Shelf  # uint8 in the frame
    readings: Readings  # the judge's
    round_trip: float  # the share of an edit that is left in the pixels after changing back
    manner: Manner

    def eligible(self, test: Test, audited: Rows) -> Array:
        """The places, among these edits, of the rows that meet the test's `where`."""
        return np.flatnonzero(matches(test, audited.columns)[self.rows])

    def of(self, originals: Originals) -> Pictures:
        """The edits of those of the rows that have one, as the classifier meets them."""
        places = np.flatnonzero(np.isin(originals.rows, self.rows))
        slots = np.searchsorted(self.rows, originals.rows[places])
        return originals.edited(places, self.images[slots])

    @classmethod
    def load(cls, folder: Path, plan: Plan) -> "Edits":
        figures = load_file(folder / FIGURES)
        return cls(
            plan.rows,
            plan.targets,
            Shelf.open(folder / IMAGES),
            Readings(
                {name: figures[f"reading.{name}"] for name in plan.targets}, figures["features"]
            ),
            figures["round_trip"].item(),
            # Edits from 0.1.0 lack the entry, and are all careful.
            Manner(figures["strength"].item(), bool(figures.get("is_careful", True))),
        )
