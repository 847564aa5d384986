"""Everything that is fitted to the data. None of it depends on a classifier."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.torch import load_file, save_file
from torch import Tensor

from auditor.config import Test
from auditor.counterfactual.abduction import Generator
from auditor.counterfactual.action import AttributeSCM
from auditor.counterfactual.generator.fitting import fit_generator
from auditor.counterfactual.generator.layered import LayeredGenerator
from auditor.counterfactual.strength import Tuner, tuning_rows
from auditor.data.dataset import Dataset, Rows
from auditor.data.encoding import Array
from auditor.device import Device
from auditor.probes.probe import Probe

# Rows are drawn by their attributes' probability to this power. At −1 the attributes would be
# independent, so that no edit drags another along, but a few rare rows would be all that is seen.
BALANCE = -0.7


@dataclass(frozen=True)
class CounterfactualModel:
    scm: AttributeSCM
    generator: Generator
    judge: Probe  # checks edits, and has no say in how they are made
    tuner: Tuner | None  # sets the built-in generator's strength

    def generator_for(self, test: Test, seed: int) -> tuple[Generator, float]:
        """The generator at the strength that suits the test, and that strength."""
        if not self.tuner or not isinstance(self.generator, LayeredGenerator):
            return self.generator, 1.0
        targets = self.scm.intervene(
            self.tuner.attributes, set=test.set, shift=test.shift, seed=seed
        )
        strength = self.tuner.strength(self.generator, targets, test.acted_on)
        return self.generator.with_strength(strength), strength


def fit_parts(
    dataset: Dataset,
    scm: AttributeSCM,
    folder: Path,
    *,
    device: Device,
    effort: float,
    seed: int,
    built_in: bool,
) -> None:
    """Fit the networks that `folder` lacks, keeping each as soon as it is done."""
    names = ["judge", "tuner", "generator"] if built_in else ["judge"]
    missing = [path for name in names if not (path := folder / f"{name}.safetensors").exists()]
    if not missing:
        return
    rows = dataset.fitting
    weights = scm.probability(rows.attributes) ** BALANCE
    weights = weights.clip(max=20 * np.median(weights))
    steps = max(30, round(min(effort, 4) ** 0.5 * min(1500, 10 * len(rows) ** 0.5)))

    def probe(title: str, offset: int, weights: Array) -> dict[str, Tensor]:
        fitted = Probe(rows.source.shape, rows.attributes, device, seed + offset)
        fitted.fit(rows.images, rows.attributes, weights, steps=steps, title=title)
        return dict(fitted.network.state_dict())

    def generator() -> dict[str, Tensor]:
        held = [dataset.label] if dataset.label else []
        return fit_generator(
            rows.images,
            rows.attributes,
            weights,
            device=device,
            held=held,
            effort=effort,
            seed=seed,
        ).state()

    unseen = np.isin(np.arange(len(rows)), tuning_rows(rows, seed))
    makers = {
        "judge": lambda: probe("Fitting the judge", 1, weights),
        "tuner": lambda: probe("Fitting the tuner", 2, weights * ~unseen),
        "generator": generator,
    }
    for path in missing:
        tensors = {key: each.cpu().contiguous() for key, each in makers[path.stem]().items()}
        save_file(tensors, path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)


def load_model(
    rows: Rows, scm: AttributeSCM, folder: Path, device: Device, seed: int, own: Generator | None
) -> CounterfactualModel:
    judge = load_probe(rows, folder / "judge.safetensors", device)
    if own:
        return CounterfactualModel(scm, own, judge, None)
    state = load_file(folder / "generator.safetensors")
    generator = LayeredGenerator.from_state(state, rows.source.shape, rows.attributes, device)
    tuner = Tuner(load_probe(rows, folder / "tuner.safetensors", device), rows, seed)
    return CounterfactualModel(scm, generator, judge, tuner)


def load_probe(rows: Rows, path: Path, device: Device) -> Probe:
    probe = Probe(rows.source.shape, rows.attributes, device)
    probe.network.load_state_dict(load_file(path))
    return probe
