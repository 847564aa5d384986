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

FEWEST_OPERATIONS = 2e8  # for one image; a smaller model gains nothing
FEWEST_IMAGES = 8
MOST_BYTES = 2**30  # of its weights
SAFETY = 4  # times the largest error seen
MOST_ERROR = 0.25  # in log-odds; beyond it, too many images would be scored twice
SPOT_CHECK = 64  # one image in so many is scored twice anyway


class Understudy(nn.Module):
    """Batch norms folded in, channels last, and bfloat16 where the device has it."""

    def __init__(self, module: nn.Module, device: Device) -> None:
        super().__init__()
        twin = copy.deepcopy(module).eval()
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # not all code traces
            twin = fuse(twin, inplace=True)
        self.twin, self.device = twin.to(memory_format=torch.channels_last), device
        for layer in twin.modules() if device.bfloat16 else ():
            if type(layer) in (nn.Conv2d, nn.Linear):  # or autocast would convert it at each call
                layer.bfloat16()

    def forward(self, inputs: Tensor) -> object:
        with self.device.autocast():
            return self.twin(inputs)


def can_be_copied(module: nn.Module, device: Device) -> bool:
    weights = list(module.parameters())
    kinds = {(each.dtype, each.device.type) for each in weights}
    return kinds == {(torch.float32, device.name)} and sum(x.nbytes for x in weights) <= MOST_BYTES


def rechecked(rough: Array, exact: Callable[[Array], Array], error: float, model: Model) -> Array:
    """The `rough` probabilities, with the `exact` ones for every row whose decision is close.

    `error` is the largest seen so far. Each row that is scored twice can raise it.
    """
    settled, room = rough.copy(), margins(rough, model)
    is_exact, is_spot = np.zeros(len(rough), bool), np.arange(len(rough)) % SPOT_CHECK == 0
    while len(rows := np.flatnonzero((is_spot | (room <= SAFETY * error)) & ~is_exact)):
        settled[rows], is_exact[rows] = exact(rows), True
        error = max(error, largest_error(rough[rows], settled[rows]))
    return settled


def largest_error(rough: Array, exact: Array) -> float:
    """In the log-odds of any class against any other."""
    return float(np.ptp(_log(rough) - _log(exact), axis=1).max())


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


def _log(probabilities: Array) -> Array:
    return np.asarray(np.log(probabilities.clip(1e-12)))
