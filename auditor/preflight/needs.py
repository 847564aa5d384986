"""What an audit will need: rows for a pass, and time on this machine."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import stats

from auditor.bias.controls import CONTROLS
from auditor.bias.generator_error import TAILS, Prior
from auditor.bias.verdicts import FEWEST_ROWS
from auditor.classifier.classifier import Classifier
from auditor.config import DiagnosticSettings
from auditor.counterfactual.generator.fitting import BATCH, CROP, scene_steps
from auditor.counterfactual.generator.layers import SCALES, Detail, Scene, Template
from auditor.counterfactual.model import probe_steps
from auditor.counterfactual.store import Store
from auditor.counterfactual.strength import tried_rows
from auditor.data.encoding import Encoding
from auditor.device import batches, repeatable
from auditor.diagnostics.design import renderings_per_row, sample_size
from auditor.probes.probe import Probe, training_batch

ASSUMED_FLIPS = 0.05  # of a model whose flips cancel
POWER = 0.8
STEP = 4.0  # a training step, in forward passes of its batch
TRIALS = 4  # renderings of a sample, to choose a strength and to change back
FIXED_SECONDS = 10


@dataclass(frozen=True)
class Seconds:
    fitting: float
    editing: float
    scoring: float

    @property
    def total(self) -> float:
        return self.fitting + self.editing + self.scoring


def rows_for_a_pass(tolerance: float) -> int:
    """Eligible rows with which a model that has no bias passes four times in five."""
    flips = min(ASSUMED_FLIPS, tolerance)
    margin = stats.norm.isf(0.025) + stats.norm.isf((1 - POWER) / 2)
    allowed = (tolerance / margin) ** 2
    generator = (Prior.of(response=flips, round_trip=0.1).scale * stats.t.std(TAILS)) ** 2
    # Where the generator's own error leaves no room, the real images have to settle it.
    rows = min(flips / max(allowed - generator, 1e-12), 1 / allowed)
    return max(FEWEST_ROWS, int(float(f"{rows:.2g}")))


def time_needed(
    store: Store, classifier: Classifier, edited: dict[str, int], settings: DiagnosticSettings
) -> Seconds:
    """From a few timed passes of each network. `edited` has each test's number of edits."""
    dataset, audited = store.dataset, store.dataset.audited
    parts, tests = store.lacks(dataset.tests)
    sample = audited.sample(batches(len(audited), math.prod(audited.shape[1:]))[0].stop)
    few = audited.only(sample[:32]).originals()[0].images
    studied = 0.0
    if settings.enabled:
        size = settings.rows or sample_size(dataset, store.scm, store.effort)
        studied = min(size, len(audited)) * renderings_per_row(dataset, store.scm)
    scored = len(audited) * (1 + len(CONTROLS)) + sum(edited.values()) + studied
    scoring = FIXED_SECONDS + scored * _timed(lambda: classifier.probabilities(few)) / len(few)
    if not parts and not tests:
        return Seconds(0, 0, scoring)

    read, step, render = _network_seconds(store, len(sample))
    rows, pixels = len(dataset.fitting), math.prod(audited.shape[1:])
    probe = probe_steps(rows, store.effort) * STEP * read * training_batch(pixels)
    generator = scene_steps(torch.Size([rows, *audited.shape]), store.effort) * step
    fitting = sum(generator if part == "generator" else probe for part in parts)
    edits = sum(edited[test.name] for test in (dataset.tests if parts else tests))
    edits += round(studied) if parts or len(tests) == len(dataset.tests) else 0
    trials = len(dataset.tests if parts else tests) * TRIALS * tried_rows(pixels)
    return Seconds(fitting, (len(audited) + edits + trials) * render + edits * read, scoring)


@torch.no_grad()
def _network_seconds(store: Store, count: int) -> tuple[float, float, float]:
    """Of a probe's reading of an image, a training step of the flows, and an image's rendering."""
    rows, device = store.dataset.fitting, store.device
    attributes, images = rows.attributes, torch.zeros(count, *rows.shape, device=device.name)
    encoding, everywhere = Encoding(attributes), torch.ones(attributes.shape[1], 1, 1)
    probe, scale = Probe(rows.shape, attributes, device), SCALES[store.network]
    with repeatable():
        layers = [
            (Scene(rows.shape, encoding, everywhere, device, scale), scale.shrink(images), None)
        ]
        if max(rows.shape[1:]) > scale.side:
            template = Template(torch.zeros(1, *rows.shape), torch.ones(()))
            layers.append((Detail(template, encoding, everywhere, device, scale), images, CROP**2))  # type: ignore[arg-type]
    step = render = 0.0
    for layer, inputs, crop in layers:
        network = layer.flow.network.to(device.name, memory_format=torch.channels_last)  # type: ignore[call-overload]
        given = (
            inputs,
            inputs.new_full([count], 0.5),
            inputs.new_zeros(count, network.shape.attributes),
            inputs.new_zeros(count, network.shape.context, *inputs.shape[2:]),
        )
        with device.autocast():
            each = _timed(lambda: network(*given).cpu()) / count  # noqa: B023 - called at once
        step += (
            scale.factor * STEP * BATCH * each * (crop / np.prod(inputs.shape[2:]) if crop else 1)
        )
        render += each * len(layer.flow.stops)
    return _timed(lambda: probe.read(images)) / count, step, render


def _timed(work: Callable[[], object]) -> float:
    """The best of a few runs, since the first warms up."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 5 and sum(times) < 0.5):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
