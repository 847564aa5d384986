"""Heat maps from a layer: Grad-CAM++ (Chattopadhay et al., 2018) and Grad-CAM."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from auditor.classifier.classifier import Runner
from auditor.classifier.formats.factory import from_memory
from auditor.classifier.inside.layer import NoGradient, find_layer
from auditor.config import Source
from auditor.device import batches
from auditor.errors import InputError


@dataclass(frozen=True)
class HeatMaps:
    maps: Tensor  # (N, H, W), not scaled, so that they can be compared
    layer: str

    @property
    def is_empty(self) -> Tensor:
        """By image: the map has no signal."""
        return self.maps.flatten(1).amax(1) <= 0


def grad_cam(
    module: nn.Module,
    inputs: Tensor,
    target: int,
    *,
    plus_plus: bool = True,
    layer: str | None = None,
) -> HeatMaps:
    """Maps for the class `target`, on inputs (N, C, H, W) as the module takes them.

    A single logit stands for class 1, and its negative for class 0. The module is left unchanged.
    """

    def score(outputs: Tensor) -> Tensor:
        return outputs[:, target] if outputs.shape[1] > 1 else (2 * target - 1) * outputs[:, 0]

    try:
        found = find_layer(Runner(from_memory(module), Source()), inputs[:2], score, layer)
    except NoGradient as error:
        raise InputError(f"The module has no usable gradient: {error}.") from error
    parts = batches(len(inputs), inputs[0, 0].numel())
    maps = torch.cat([combine(*found.read(inputs[part], score), plus_plus) for part in parts])
    return HeatMaps(enlarged(maps, inputs.shape[2:]), found.name)


def channel_weights(activations: Tensor, gradients: Tensor, plus_plus: bool) -> Tensor:
    """(N, channels, rows, columns) -> (N, channels)."""
    if not plus_plus:
        return gradients.mean((2, 3))
    # Signed activations, as in a transformer, can take the denominator to zero or below.
    denominator = 2 + activations.sum((2, 3), keepdim=True) * gradients
    is_usable = (gradients > 0) & (denominator > 1e-3)
    return torch.where(is_usable, gradients / denominator, 0).sum((2, 3))


def combine(activations: Tensor, gradients: Tensor, plus_plus: bool) -> Tensor:
    weights = channel_weights(activations, gradients, plus_plus)
    return torch.einsum("nk,nkhw->nhw", weights, activations).relu()


def enlarged(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    return torch.as_tensor(F.interpolate(maps[:, None], size, mode="bilinear")[:, 0])
