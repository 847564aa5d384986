"""Heat maps: Grad-CAM++ (Chattopadhay et al., 2018), Grad-CAM and occlusion."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from auditor.classifier.classifier import Runner
from auditor.classifier.formats.factory import from_memory
from auditor.classifier.inside.layer import NoGradient, Score, find_layer
from auditor.classifier.network import evaluating
from auditor.config import Source
from auditor.device import batches
from auditor.errors import InputError

Method = Literal["grad-cam++", "grad-cam", "occlusion"]
AnyMethod = Method | Literal["integrated gradients"]
PATH_STEPS = 32
OCCLUDED_CELLS = 8  # on each side; a cover hides two by two of them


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


def covers(cells: int) -> Tensor:
    """(covers, cells, cells): every square of two by two cells."""
    return F.max_pool2d(torch.eye((cells - 1) ** 2).view(-1, cells - 1, cells - 1), 2, 1, 1)


def mean_fall(falls: Tensor, covers: Tensor) -> Tensor:
    """At each place, the mean of the falls under the covers that hide it, or else 0."""
    return torch.as_tensor(torch.tensordot(falls, covers, 1) / covers.sum(0).clamp(min=1))


@torch.no_grad()
def occlusion(runner: Runner, inputs: Tensor, score: Score) -> Tensor:
    """(N, cells, cells): the score's mean fall when a cell is under the image's mean colour."""
    squares, maps = covers(OCCLUDED_CELLS), []
    masks = F.interpolate(squares[:, None], inputs.shape[2:])
    with evaluating(runner.network.module):
        for image in inputs:
            tried = torch.cat([image[None], image.lerp(image.mean((1, 2), keepdim=True), masks)])
            parts = batches(len(tried), image[0].numel())
            scores = torch.cat([score(runner.forward(tried[part])).float().cpu() for part in parts])
            maps.append(mean_fall(scores[0] - scores[1:], squares))
    return torch.stack(maps).relu()


@torch.enable_grad()
def integrated_gradients(runner: Runner, inputs: Tensor, score: Score) -> Tensor:
    """(N, H, W): each pixel's part in the score's rise from the image's mean colour (Sundararajan
    et al., 2017). Parts may be negative."""
    shares, maps = ((torch.arange(PATH_STEPS) + 0.5) / PATH_STEPS).view(-1, 1, 1, 1), []
    with evaluating(runner.network.module):
        for image in inputs:
            plain, slopes = image.mean((1, 2), keepdim=True), torch.zeros_like(image)
            for part in batches(PATH_STEPS, image[0].numel()):
                path = plain.lerp(image, shares[part]).requires_grad_()
                slopes += torch.autograd.grad(score(runner.forward(path)).sum(), path)[0].sum(0)
            maps.append(((image - plain) * slopes.nan_to_num(0, 0, 0)).sum(0) / PATH_STEPS)
    return torch.stack(maps)
