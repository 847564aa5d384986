"""The counterfactuals of one intervention, for every audited row that it changes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.lib.format import open_memmap
from safetensors.numpy import load_file, save_file
from torch import Tensor

from auditor.config import Test
from auditor.counterfactual.abduction import abduct
from auditor.counterfactual.action import AttributeSCM
from auditor.counterfactual.model import CounterfactualModel
from auditor.counterfactual.prediction import counterfactuals, predict
from auditor.data.dataset import Rows
from auditor.data.encoding import Array
from auditor.data.questions import matches
from auditor.device import batches
from auditor.probes.probe import Readings
from auditor.progress import track

ROUND_TRIPS = 64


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
    images: Tensor  # uint8, mapped from disk
    readings: Readings  # the judge's
    round_trip: float  # the share of an edit that is left in the pixels after changing back
    strength: float

    def eligible(self, test: Test, audited: Rows) -> Array:
        """The places, among these edits, of the rows that meet the test's `where`."""
        return np.flatnonzero(matches(test, audited.columns)[self.rows])

    @classmethod
    def load(cls, folder: Path, plan: Plan) -> "Edits":
        figures = load_file(folder / "figures.safetensors")
        return cls(
            plan.rows,
            plan.targets,
            torch.from_numpy(np.load(folder / "images.npy", mmap_mode="c")),
            Readings(
                {name: figures[f"reading.{name}"] for name in plan.targets}, figures["features"]
            ),
            figures["round_trip"].item(),
            figures["strength"].item(),
        )


def write_edits(
    model: CounterfactualModel, audited: Rows, work: Mapping[Path, tuple[Test, Plan]], seed: int
) -> None:
    """Render each plan into its folder. All of them share one abduction of each image."""
    generators, strengths, stacks = {}, {}, {}
    for folder, (test, plan) in track(work.items(), "Choosing edit strengths"):
        generators[folder], strengths[folder] = model.generator_for(test, seed)
        shape = (len(plan.rows), *audited.source.shape)
        stacks[folder] = open_memmap(folder / "images.npy", "w+", np.uint8, shape)

    # Batches are the same whichever tests are asked for, and so is their rounding.
    for part in track(batches(len(audited), audited.images[0, 0].numel()), "Editing images"):
        abduction = abduct(model.generator, audited.images[part], audited.attributes.iloc[part])
        for folder, (_, plan) in work.items():
            edited = predict(generators[folder], abduction, plan.targets.iloc[part]).numpy()
            slots = np.arange(*np.searchsorted(plan.rows, [part.start, part.stop]))
            stacks[folder][slots] = edited[plan.rows[slots] - part.start]

    for folder, (_, plan) in track(work.items(), "Judging edits"):
        edits = torch.from_numpy(stacks[folder])
        readings = model.judge.read(edits)
        slots = np.random.default_rng(seed).permutation(len(edits))[:ROUND_TRIPS]
        rows = plan.rows[slots]
        real, targets = audited.attributes.iloc[rows], plan.targets.iloc[rows]
        back = counterfactuals(generators[folder], edits[slots], targets, real)
        left, moved = ((x.float() - audited.images[rows]).norm() for x in (back, edits[slots]))
        figures = {f"reading.{name}": each for name, each in readings.values.items()} | {
            "features": readings.features,
            "round_trip": np.array([left / moved.clamp(min=1)]),
            "strength": np.array([strengths[folder]]),
        }
        save_file(figures, folder / "figures.safetensors")
        stacks[folder].flush()
