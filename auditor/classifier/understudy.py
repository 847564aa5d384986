"""A faster copy of a large model. The model itself still decides wherever the two might differ."""

import copy
import warnings
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch
from scipy import special
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

from auditor.config import Model
from auditor.data.encoding import Array
from auditor.device import Device

FEWEST_WEIGHTS, MOST_WEIGHTS = 10**6, 2**28  # fewer gain little, and more leave no room
FEWEST_IMAGES, FEWEST_ERRORS = 8, 4
WIDEST_DOUBT = 1.0  # in log-odds; beyond it, too many images would be scored twice
SPOT_CHECK = 128  # one image in so many is scored twice anyway


class Understudy(nn.Module):
    """Channels last, and in bfloat16 where the device has it."""

    def __init__(self, module: nn.Module, device: Device) -> None:
        super().__init__()
        twin = copy.deepcopy(module).eval()
        if device.bfloat16:  # batch norms stay apart, or their offsets would be rounded too
            for layer in (each for each in twin.modules() if isinstance(each, nn.Conv2d)):
                layer.weight.data = _rounded(layer.weight.data)
        else:
            # Not all code can be traced.
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                twin = fuse(twin, inplace=True)
        self.twin, self.device = twin.to(memory_format=torch.channels_last), device

    def forward(self, inputs: Tensor) -> object:
        with self.device.autocast():
            return self.twin(inputs)


def is_worth_copying(module: nn.Module, device: Device) -> bool:
    weights = list(module.parameters())
    is_usual = {(x.dtype, x.device.type) for x in weights} == {(torch.float32, device.name)}
    return is_usual and FEWEST_WEIGHTS <= sum(x.numel() for x in weights) <= MOST_WEIGHTS


def rechecked(rough: Array, exact: Callable[[Array], Array], seen: Array, model: Model) -> Array:
    """The `rough` probabilities, with the `exact` ones for every row whose decision is close.

    `seen` are the errors so far. Each row that is scored twice adds to them.
    """
    settled, room = rough.copy(), margins(rough, model)
    is_exact, is_spot = np.zeros(len(rough), bool), np.arange(len(rough)) % SPOT_CHECK == 0
    while len(rows := np.flatnonzero((is_spot | (room <= doubt(seen))) & ~is_exact)):
        settled[rows], is_exact[rows] = exact(rows), True
        seen = np.append(seen, errors(rough[rows], settled[rows]))
    return settled


def errors(rough: Array, exact: Array) -> Array:
    """By row, the largest in the log-odds of any class against any other. A row that is all but
    certain hides its error, and is left out."""
    is_open = np.sort(exact, 1)[:, -2] > 1e-6
    return np.asarray(np.ptp(_log(rough) - _log(exact), axis=1)[is_open])


def doubt(seen: Array) -> float:
    """Further than any error is likely to reach."""
    if len(seen) < FEWEST_ERRORS:
        return np.inf
    return float(max(7 * np.square(seen).mean() ** 0.5, 2 * seen.max()))


def margins(probabilities: Array, model: Model) -> Array:
    """By row, the least change in log-odds that could change the decision."""
    logs, is_positive = _log(probabilities), np.array(model.is_positive)
    room = np.full(len(logs), np.inf)
    if model.threshold is not None:
        ahead, behind = (special.logsumexp(logs[:, x], 1) for x in (is_positive, ~is_positive))
        room = ahead - behind - special.logit(model.threshold)
        logs = np.where(is_positive == (room >= 0)[:, None], logs, -np.inf)
    second, first = np.sort(logs, 1)[:, -2:].T
    return np.asarray(np.minimum(np.abs(room), first - second))


def _rounded(kernels: Tensor) -> Tensor:
    """To bfloat16, with each weight's rounding carried to the next smaller one in its kernel.
    Neighbouring pixels are alike, so what remains mostly cancels."""
    order = kernels.flatten(2).abs().argsort(2, descending=True)
    weights, carried = kernels.flatten(2).gather(2, order), torch.zeros(())
    for weight in weights.unbind(2):
        wanted = weight + carried
        carried = wanted - weight.copy_(wanted.bfloat16())
    return weights.scatter(2, order, weights).view(kernels.shape).bfloat16()


def _log(probabilities: Array) -> Array:
    return np.asarray(np.log(probabilities.clip(1e-12)))
