"""How far an attribute's effect is from what the config says that it should be."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import special
from torch import Tensor

from auditor.bias.resampling import interval
from auditor.data.encoding import Array
from auditor.data.questions import shown
from auditor.diagnostics.study import Study
from auditor.results import PriorDistance, PriorPoint

SUREST = 1e-6  # a probability is taken to be no nearer to 0 or 1


def departure(changes: Tensor, wanted: Tensor, direction: str | None) -> Tensor:
    """For a monotone prior, only a change in the wrong direction counts."""
    if direction in ("increasing", "decreasing"):
        return (changes if direction == "decreasing" else -changes).relu()
    return (changes - wanted).abs()


def log_odds(scores: Array) -> Array:
    return np.asarray(special.logit(scores.clip(SUREST, 1 - SUREST)))


def prior_distances(study: Study, scores: dict[tuple[Any, ...], Array]) -> Iterator[PriorDistance]:
    """Each image's departures in log-odds, added up over the steps from setting to setting."""
    for place, shaped in enumerate(study.design.shaped):
        prior, settings, wanted = shaped.prior, shaped.settings, shaped.wanted
        heights = log_odds(np.array([scores["prior", place, each] for each in settings]))
        steps, wanted_steps = (torch.tensor(np.diff(x, axis=0)) for x in (heights, wanted[:, None]))
        gaps = (departure(steps, wanted_steps, prior.shape).sum(0) - prior.tolerance).relu().numpy()
        moved, counted = study.resampler.sums(np.column_stack([gaps, np.ones(len(gaps))]))
        means = heights.mean(1) - heights[0].mean()
        points = [
            PriorPoint(
                value=shown(setting),
                measured=mean,
                wanted=None if prior.shape in ("increasing", "decreasing") else height,
            )
            for setting, mean, height in zip(settings, means, wanted - wanted[0], strict=True)
        ]
        yield PriorDistance(
            attribute=prior.attribute,
            shape=prior.shape,
            effect=prior.effect,
            tolerance=prior.tolerance,
            distance=interval(gaps.mean(), moved / counted, 0, np.inf),
            points=tuple(points),
            doubts=study.trust(prior.attribute).doubts,
        )
