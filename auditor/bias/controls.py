"""Changes that need no generator, to show how easily a model's decisions flip at all."""

from collections.abc import Callable, Iterator

import numpy as np
from torch import Tensor

from auditor.bias.flips import measure_flips
from auditor.bias.resampling import Resampler
from auditor.classifier.decisions import Decisions
from auditor.results import Control

CHANGES: dict[str, Callable[[Tensor], Tensor]] = {
    "horizontal flip": lambda images: images.flip(3),
    "brightness +20%": lambda images: (images * 1.2).round().clamp(max=255).byte(),
}


def measure_controls(
    images: Tensor, decide: Callable[[Tensor], Decisions], before: Decisions, resampler: Resampler
) -> Iterator[Control]:
    for name, change in CHANGES.items():
        after = Decisions.joined(decide(change(part)) for part in images.split(256))
        flips = measure_flips(before, after, np.ones(len(images), bool), resampler)
        yield Control(name=name, **dict(flips))
