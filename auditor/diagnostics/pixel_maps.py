"""Heat maps that need no inner layer: occlusion and integrated gradients."""

import torch
from torch import Tensor
from torch.nn import functional as F

from auditor.classifier.classifier import Runner
from auditor.classifier.inside.layer import Score
from auditor.classifier.network import evaluating
from auditor.device import batches

OCCLUDED_CELLS = 8  # on each side; a cover hides two by two of them
PATH_STEPS = 32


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
