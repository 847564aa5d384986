"""A submodular ensemble of heat maps (Manupriya et al., 2022), and a score to compare maps by."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from auditor.classifier.classifier import Classifier
from auditor.device import CPU, repeatable
from auditor.diagnostics.gradcam import enlarged
from auditor.diagnostics.saliency import Saliency
from auditor.extras.covering import covered_logits
from auditor.training import train

CELLS, WIDTHS = 16, (128, 64, 32, 1)
SHARES = (0.02, 0.05, 0.1, 0.2, 0.3)  # of the cells, at which each map is cut
MARGIN, OFFSET, STEPS = 1e-3, 0.25, 40
DELETIONS, RANDOM_ORDERS = 32, 4


@dataclass(frozen=True)
class Ensemble:
    heat: Tensor  # (cells, cells)
    deletion: dict[str, float]  # of each part, of the ensemble and of chance


class SetFunction(nn.Module):
    """Positive weights and concave activations make it submodular. All cells together give 1."""

    def __init__(self, cells: int) -> None:
        super().__init__()
        sizes = pairwise((cells, *WIDTHS))
        self.entry = nn.ParameterList(0.3 * torch.randn(size) for size in sizes)

    def forward(self, sets: Tensor) -> Tensor:
        for layer in self.entry:
            # The offset keeps the root's slope finite at zero.
            roots = (sets @ layer.softmax(0) + OFFSET).sqrt() - OFFSET**0.5
            sets = roots / ((1 + OFFSET) ** 0.5 - OFFSET**0.5)
        return sets[:, 0]


@torch.no_grad()
def greedy(function: Callable[[Tensor], Tensor], cells: int, count: int) -> tuple[Tensor, Tensor]:
    """So many cells, each the one that adds most to those before it; and what each adds."""
    chosen, order, heights = torch.zeros(cells), [], [function(torch.zeros(1, cells))[0]]
    for _ in range(count):
        tried = function(torch.eye(cells).maximum(chosen)).masked_fill(chosen > 0, -torch.inf)
        order.append(tried.argmax())
        heights.append(tried.max())
        chosen[order[-1]] = 1
    return torch.stack(order), torch.stack(heights).diff()


def combined(maps: Sequence[Tensor]) -> Tensor:
    """Each cell's gain under a set function that is taught to value what each of the maps does."""
    heats = torch.stack([each.flatten() / each.max() for each in maps])
    cells = heats.shape[1]
    sizes = torch.tensor([max(1, round(share * cells)) for share in SHARES])
    tops = (heats.argsort(1, True).argsort(1)[:, None] < sizes[:, None]) & (heats[:, None] > 0)
    with repeatable():
        function = SetFunction(cells)

    def loss() -> Tensor:
        ranks = torch.full((cells,), cells)
        ranks[greedy(function, cells, int(sizes[-1]))[0]] = torch.arange(int(sizes[-1]))
        best, own = function((ranks < sizes[:, None]).float()), function(tops.flatten(0, 1).float())
        behind = (MARGIN + best - own.view(len(heats), -1)).relu().mean()
        return torch.as_tensor(behind + (1 - function(heats)).mean())

    train(function, loss, steps=STEPS, device=CPU, title="Joining maps", rate=0.2)
    order, gains = greedy(function, cells, cells)
    return torch.zeros(cells).index_put((order,), gains).view(maps[0].shape)


def ensemble(saliency: Saliency, image: Tensor, chosen: int) -> Ensemble | None:
    """For the class `chosen`, from every method that the model allows and that has a signal."""
    classifier = saliency.classifier
    classes = [place == chosen for place in range(len(classifier.classes))]
    seen = saliency.every_map(image, classes)
    maps = {x: F.adaptive_avg_pool2d(each, CELLS)[0] for x, each in seen if each.any()}
    if len(maps) < 2:
        return None
    heat, rng = combined(list(maps.values())), torch.Generator().manual_seed(0)
    guesses = torch.rand(RANDOM_ORDERS, CELLS, CELLS, generator=rng)

    def score(heat: Tensor) -> float:
        return deletion(classifier, image, heat, chosen)

    scores = {name: score(each) for name, each in [*maps.items(), ("ensemble", heat)]}
    return Ensemble(heat, scores | {"chance": float(np.mean([*map(score, guesses)]))})


def deletion(classifier: Classifier, image: Tensor, heat: Tensor, chosen: int) -> float:
    """The class's mean probability as cells are covered, hottest first (Petsiuk et al., 2018)."""
    # Of cells that are equally hot, those near the heat go first.
    nearness = enlarged(F.adaptive_avg_pool2d(heat[None], 4), heat.shape)[0]
    order = np.lexsort((-nearness.flatten().numpy(), -heat.flatten().numpy()))
    ranks = torch.from_numpy(order.argsort()).view(heat.shape)
    counts = torch.linspace(0, heat.numel(), DELETIONS + 1).view(-1, 1, 1)
    chances = covered_logits(classifier, image, ranks < counts).softmax(1)[:, chosen]
    return float(torch.trapezoid(chances) / DELETIONS)
