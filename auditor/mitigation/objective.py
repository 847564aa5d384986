"""What retraining minimises: the task's loss, plus λ times the penalty on pairs of images."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from auditor.classifier.classifier import Classifier
from auditor.classifier.decisions import Decisions
from auditor.classifier.inside.layer import Layer
from auditor.counterfactual.edits import Edits
from auditor.data.encoding import Array
from auditor.data.images import Pictures
from auditor.data.rows import Originals, Rows
from auditor.extras.concept_head import ConceptHead
from auditor.mitigation.lessons import Lessons, Pairs
from auditor.training import row_sampler

TASK_ROWS, PAIRS = 48, 40  # in a step
STEERING = 40  # how far a steady error of 1 would move the offset or a multiplier in a whole run
SOFTNESS = 0.5  # of a flip, in log-odds
CONCEPT_WEIGHT = 0.3


@dataclass(frozen=True)
class Tutoring:
    """Concepts that learn along with the model, from one of its layers."""

    head: ConceptHead
    layer: Layer
    labels: Tensor  # by row of the lessons


class Objective(nn.Module):
    """It holds the model, so that a checkpoint has both their states.

    With `tutoring`, `logits_of` gives the layer's features after the logits.
    """

    def __init__(
        self,
        classifier: Classifier,
        logits_of: Callable[[Pictures], Tensor],
        lessons: Lessons,
        penalty: float,
        steps: int,
        rng: torch.Generator,
        tutoring: Tutoring | None = None,
    ) -> None:
        super().__init__()
        self.model, self.classifier, self.logits_of = (
            classifier.network.module,
            classifier,
            logits_of,
        )
        self.lessons, self.penalty, self.rng = lessons, penalty, rng
        self.tutoring, self.head = tutoring, tutoring.head if tutoring else None
        self.gain, kept = min(STEERING / steps, 0.3), ~lessons.is_validation
        # Reweighted, the task gains nothing from the shortcut. Otherwise it would pay to tell
        # generated images from real ones, and to go on taking the shortcut on the real ones.
        self.draw_rows = row_sampler(lessons.weights * kept, rng)
        self.pairs = [
            (x, rows) for x in lessons.pairs if penalty and len(rows := x.rows[kept[x.rows]])
        ]
        self.decided = Decisions.of(lessons.original, classifier.settings).predicted

        original = torch.tensor(lessons.original).float()
        labelled = F.one_hot(torch.tensor(lessons.truth), original.shape[1]).float()
        self.targets = nn.Buffer(labelled if lessons.has_label else original, persistent=False)
        weights = torch.tensor(lessons.weights / lessons.weights.sum()).float()
        # Added to the logits in the task alone, so that the original's leaning is no fault.
        leaning = (weights @ self.targets + 1e-3).log() - (weights @ original + 1e-3).log()
        self.offset, self.multipliers = nn.Buffer(leaning), nn.Buffer(torch.zeros(len(self.pairs)))

    def train(self, mode: bool = True) -> Self:
        """The model stays in evaluation mode, so that no batch statistic learns from edits."""
        return self

    def forward(self) -> Tensor:
        rows, count = self.draw_rows(TASK_ROWS).numpy(), math.ceil(PAIRS / max(len(self.pairs), 1))
        drawn = [
            x[torch.randint(len(x), (count,), generator=self.rng).numpy()] for _, x in self.pairs
        ]
        images = [Originals(self.lessons.rows, rows).images]
        for (pairs, _), chosen in zip(self.pairs, drawn, strict=True):
            images += [
                _versions(self.lessons.paired, chosen, x) for x in (pairs.first, pairs.second)
            ]
        logits, features = self.logits_of(_joined(images)).tensor_split([len(self.offset)], 1)
        task, *sides = logits.split([len(part) for part in images])
        loss = self._task(task, rows)
        if self.tutoring:
            given = self.lessons.rows.images[rows], self.tutoring.labels[rows]
            loss = loss + CONCEPT_WEIGHT * self.tutoring.head.loss(
                features[: len(rows)], task, *given
            )
        for place, ((pairs, _), chosen) in enumerate(zip(self.pairs, drawn, strict=True)):
            first, second = sides[2 * place : 2 * place + 2]
            term = self.penalty * self._difference(pairs, chosen, first, second)
            if pairs.is_test:
                term = term + self._net_flips(place, first, second)
            loss = loss + term / len(self.pairs)
        return loss

    def _task(self, logits: Tensor, rows: Array) -> Tensor:
        """The cheapest way to meet the penalty is to say the same of every image. So the offset
        moves until each class is chosen as often as before, or as it occurs, or in between."""
        chances = logits.detach().softmax(1).cpu().numpy()
        chosen = Decisions.of(chances, self.classifier.settings).predicted
        now, before, true = (
            np.bincount(each, minlength=logits.shape[1]) / len(rows)
            for each in (chosen, self.decided[rows], self.lessons.truth[rows])
        )
        bounds = np.sort([before, true], 0) if self.lessons.has_label else (before / 2, 1)
        self.offset.add_(self.offset.new_tensor(now - np.clip(now, *bounds)), alpha=self.gain)
        return F.cross_entropy(logits + self.offset, self.targets[rows])

    def _difference(self, pairs: Pairs, rows: Array, first: Tensor, second: Tensor) -> Tensor:
        if pairs.shaped is None:
            # The MSE of centred logits, since adding one number to all of them is no change.
            return (second - first).var(1, correction=0).mean()
        rises = self.classifier.log_odds(second) - self.classifier.log_odds(first)
        return pairs.departures(rises, rows).mean()

    def _net_flips(self, place: int, first: Tensor, second: Tensor) -> Tensor:
        """The MSE spends accuracy on every flip, and only shrinks the bias. A Lagrange multiplier
        on the net flips takes what is left of that to zero."""
        threshold = self.classifier.settings.threshold or 0.5
        before, after = (
            (
                (self.classifier.log_odds(x) - math.log(threshold / (1 - threshold))) / SOFTNESS
            ).sigmoid()
            for x in (first, second)
        )
        net = (after - before).mean()
        # Bounded, or it would wind up while the bias is still large, and then overshoot.
        multiplier = (self.multipliers[place] + 2 * self.gain * net.detach()).clamp(-1, 1)
        self.multipliers[place] = multiplier
        return multiplier * net


def _versions(rows: Rows, chosen: Array, edits: Edits | None) -> Pictures:
    framed = rows.images[chosen]
    if edits:
        is_edited = np.isin(chosen, edits.rows)
        framed[is_edited.tolist()] = edits.images[np.searchsorted(edits.rows, chosen[is_edited])]
    return Originals(rows, chosen).edited(np.arange(len(chosen)), framed)


def _joined(parts: list[Pictures]) -> Pictures:
    stacks = [part for part in parts if isinstance(part, Tensor)]
    return torch.cat(stacks) if len(stacks) == len(parts) else [x for part in parts for x in part]
