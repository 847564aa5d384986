"""Everything that is fitted to the data. None of it depends on a classifier."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.torch import load_file
from torch import Tensor

from auditor.checkpoints import Checkpoint
from auditor.config import Test
from auditor.config.sections import NetworkSize
from auditor.counterfactual.abduction import Generator
from auditor.counterfactual.action import AttributeSCM
from auditor.counterfactual.generator.fitting import fit_generator
from auditor.counterfactual.generator.flow import Manner
from auditor.counterfactual.generator.layered import LayeredGenerator
from auditor.counterfactual.generator.layers import SCALES
from auditor.counterfactual.strength import Tuner, tuning_rows
from auditor.data.dataset import Dataset
from auditor.data.encoding import Array
from auditor.data.rows import Rows
from auditor.device import Device
from auditor.probes.probe import Probe

# Rows are drawn by their attributes' probability to this power. At −1 the attributes would be
# independent, so that no edit drags another along, but a few rare rows would be all that is seen.
BALANCE = -0.7
PARTS = ("judge", "tuner", "generator")


@dataclass(frozen=True)
class CounterfactualModel:
    scm: AttributeSCM
    generator: Generator
    judge: Probe  # checks edits, and has no say in how they are made
    tuner: Tuner | None  # sets the built-in generator's strength
    manners: dict[object, Manner] = field(default_factory=dict)  # those chosen so far

    def manner_for(self, test: Test | None, seed: int, is_rough: bool = False) -> Manner:
        """The strength and the care that suit the test."""
        tuner, generator = self.tuner, self.generator
        if not test or not tuner or not isinstance(generator, LayeredGenerator):
            return Manner()
        key = test.model_dump_json(include={"set", "shift"}), seed, is_rough
        if key not in self.manners:
            targets = self.scm.intervene(
                tuner.attributes, set=test.set, shift=test.shift, seed=seed
            )
            self.manners[key] = tuner.manner(generator, targets, test.acted_on, is_rough)
        return self.manners[key]

    def generator_at(self, manner: Manner) -> Generator:
        if not self.tuner or not isinstance(self.generator, LayeredGenerator):
            return self.generator
        return self.generator.with_manner(**vars(manner))


def probe_steps(rows: int, effort: float) -> int:
    return max(30, round(min(effort, 4) ** 0.5 * min(1500, 10 * rows**0.5)))


def balancing_weights(scm: AttributeSCM, attributes: pd.DataFrame) -> Array:
    weights = scm.probability(attributes) ** BALANCE
    return np.asarray(weights.clip(max=20 * np.median(weights)))


def fit_part(
    name: str,
    dataset: Dataset,
    scm: AttributeSCM,
    device: Device,
    network: NetworkSize,
    effort: float,
    seed: int,
    checkpoint: Checkpoint,
) -> dict[str, Tensor]:
    """The fitted state of the judge, the tuner or the generator."""
    rows = dataset.fitting
    weights = balancing_weights(scm, rows.attributes)
    if name == "generator":
        return fit_generator(
            rows.images,
            rows.attributes,
            weights,
            device=device,
            held=[dataset.label] if dataset.label else [],
            scale=SCALES[network],
            effort=effort,
            seed=seed,
            checkpoint=checkpoint,
            scratch=rows.scratch,
        ).state()
    if name == "tuner":
        weights[tuning_rows(rows, seed)] = 0
    probe = Probe(rows.shape, rows.attributes, device, seed + 1 + PARTS.index(name))
    probe.fit(
        rows.images,
        rows.attributes,
        weights,
        steps=probe_steps(len(rows), effort),
        title=f"Fitting the {name}",
        checkpoint=checkpoint / "probe",
    )
    return dict(probe.network.state_dict())


def load_model(
    rows: Rows,
    scm: AttributeSCM,
    folder: Path,
    network: NetworkSize,
    device: Device,
    seed: int,
    own: Generator | None,
) -> CounterfactualModel:
    judge = load_probe(rows, folder / "judge.safetensors", device)
    if own:
        return CounterfactualModel(scm, own, judge, None)
    state = load_file(folder / "generator.safetensors")
    generator = LayeredGenerator.from_state(
        state, rows.shape, rows.attributes, device, SCALES[network]
    )
    tuner = Tuner(load_probe(rows, folder / "tuner.safetensors", device), rows, seed)
    return CounterfactualModel(scm, generator, judge, tuner)


def load_probe(rows: Rows, path: Path, device: Device) -> Probe:
    probe = Probe(rows.shape, rows.attributes, device)
    probe.network.load_state_dict(load_file(path))
    return probe
