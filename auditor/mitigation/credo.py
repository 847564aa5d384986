"""CREDO (Kancheti et al., 2022): a penalty that holds a network's causal effects to priors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from auditor.config.sections import EffectKind
from auditor.diagnostics.priors import departure

Function = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class EffectPrior:
    """What one input should do to one output. With no curve, slope or direction: nothing."""

    feature: int
    output: int = 0
    curve: Function | None = None  # the effect as a function of the input
    slope: Function | None = None  # or its derivative
    direction: Literal["increasing", "decreasing"] | None = None
    effect: EffectKind = "controlled direct"
    reference: float = 0.0  # the input's value for its descendants, in a natural direct effect
    is_binary: bool = False  # the difference between 1 and 0 stands in for the slope

    def __post_init__(self) -> None:
        if sum(each is not None for each in (self.curve, self.slope, self.direction)) > 1:
            raise ValueError("Give a prior one of curve, slope and direction at most.")
        if self.is_binary and self.slope:
            raise ValueError("A binary input has no slope. Give its prior as a curve.")


def credo_penalty(
    model: Function,
    inputs: Tensor,
    priors: Sequence[EffectPrior],
    *,
    equations: Mapping[int, Function] | None = None,
    tolerance: float = 0.0,
) -> Tensor:
    """The mean over rows of max(0, ‖slopes − priors‖₁ − tolerance), to add to a loss.

    `model` maps `inputs` (N, features) to logits, and its rows must not affect each other, so
    batch normalisation has to be in evaluation mode. `equations` give each caused column from the
    whole row, parents first. Every row keeps its own noise.
    """
    inputs = inputs.detach()
    with torch.enable_grad():
        gaps = [
            departure(
                _slopes(model, inputs, prior, equations or {}),
                _wanted(prior, inputs[:, prior.feature]),
                prior.direction,
            )
            for prior in priors
        ]
        return (torch.stack(gaps).sum(0) - tolerance).relu().mean()


def _slopes(
    model: Function, inputs: Tensor, prior: EffectPrior, equations: Mapping[int, Function]
) -> Tensor:
    own, start = inputs[:, prior.feature], inputs
    if prior.effect == "natural direct":
        start = _followed(inputs, prior.feature, torch.full_like(own, prior.reference), equations)

    def height(values: Tensor) -> Tensor:
        rows = _followed(start, prior.feature, values, equations if prior.effect == "total" else {})
        return model(rows).reshape(len(rows), -1)[:, prior.output]

    return _derivative(height, own, prior.is_binary)


def _wanted(prior: EffectPrior, values: Tensor) -> Tensor:
    if prior.curve:
        return _derivative(prior.curve, values, prior.is_binary).detach()
    return prior.slope(values) if prior.slope else torch.zeros_like(values)


def _derivative(function: Function, values: Tensor, is_binary: bool) -> Tensor:
    if is_binary:
        return function(torch.ones_like(values)) - function(torch.zeros_like(values))
    values = values.clone().requires_grad_()
    total = (function(values) + 0 * values).sum()  # a constant has a slope too
    return torch.autograd.grad(total, values, create_graph=True)[0]


def _followed(
    inputs: Tensor, feature: int, values: Tensor, equations: Mapping[int, Function]
) -> Tensor:
    columns = list(inputs.unbind(1))
    columns[feature] = values
    for column, equation in equations.items():
        if column != feature:
            noise = inputs[:, column] - equation(inputs)
            columns[column] = equation(torch.stack(columns, 1)) + noise
    return torch.stack(columns, 1)
