"""A copy of the classifier, and its fine-tuning."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from auditor.checkpoints import Checkpoint
from auditor.classifier.classifier import Classifier
from auditor.classifier.decisions import Decisions
from auditor.classifier.network import evaluating
from auditor.classifier.outputs import as_logits
from auditor.counterfactual.edits import Edits
from auditor.data.encoding import Array
from auditor.data.images import Pictures
from auditor.data.rows import Originals, Rows
from auditor.device import Device, repeatable
from auditor.diagnostics.priors import departure
from auditor.errors import InputError
from auditor.mitigation.lessons import Lessons, Pairs
from auditor.training import row_sampler, train

State = dict[str, Tensor]
RATE, STEERING = 0.003, 40
TASK_ROWS, PAIRS = 48, 32  # in a step
OPERATIONS = 3e12  # of the forward passes in one run
FEWEST_STEPS, MOST_STEPS = 100, 1000
CANNOT = "Retrain the network that it was made from, as a factory with weights, or as a .pt2 file."


class Student:
    def __init__(self, classifier: Classifier, device: Device, sample: Pictures) -> None:
        """Refuses a model that cannot be trained."""
        self.classifier, self.module = classifier, classifier.network.module
        self.original = self.state()
        trainable = [each for each in self.module.parameters() if each.is_floating_point()]
        if not classifier.network.save or not trainable:
            raise InputError(f"{classifier.name} has no weights that can be trained. {CANNOT}")
        self.precisions = [(each, each.dtype) for each in self._tensors()]
        self.device = (
            device
            if trainable[0].device.type == device.name
            else Device(trainable[0].device.type, False)
        )
        for each in trainable:
            each.requires_grad_()
        with evaluating(self.module), FlopCounterMode(display=False) as counter:
            logits = self._logits(sample)
        if not logits.requires_grad:
            raise InputError(f"The output of {classifier.name} has no gradient. {CANNOT}")
        self.operations = max(counter.get_total_flops() / len(sample), 1)
        self.layout = self._fastest_layout(sample)

    def steps(self, effort: float) -> int:
        usual = OPERATIONS / self.operations / (TASK_ROWS + 2 * PAIRS)
        return max(10, round(effort * np.clip(usual, FEWEST_STEPS, MOST_STEPS)))

    def state(self) -> State:
        state = self.module.state_dict()
        return {
            key: each.detach().cpu().clone() for key, each in state.items() if torch.is_tensor(each)
        }

    def take(self, state: State) -> None:
        """Become the model with these weights, in the original's precision and layout."""
        for tensor, precision in self.precisions:
            tensor.data = tensor.data.to(precision).contiguous()
        self.module.load_state_dict(state, strict=False)

    def fine_tune(
        self, lessons: Lessons, penalty: float, *, steps: int, seed: int, checkpoint: Checkpoint
    ) -> State:
        """From the original's weights, with the task loss plus `penalty` times the pairs'."""
        self.take(self.original)
        for tensor, _ in self.precisions:
            tensor.data = tensor.data.float() if tensor.element_size() < 4 else tensor.data
        rng, kept = torch.Generator().manual_seed(seed), ~lessons.is_validation
        # Reweighted, the task gains nothing from the shortcut. Otherwise it would pay to tell
        # generated images from real ones, and to go on taking the shortcut on the real ones.
        draw_rows = row_sampler(lessons.weights * kept, rng)
        targets, tilt = self._task(lessons)
        held, settings = _Held(self.module, tilt), self.classifier.settings
        decided, classes = Decisions.of(lessons.original, settings).predicted, len(tilt)
        usable = [(x, rows) for x in lessons.pairs if penalty and len(rows := x.rows[kept[x.rows]])]

        def loss() -> Tensor:
            rows, count = draw_rows(TASK_ROWS).numpy(), -(-PAIRS // max(len(usable), 1))
            drawn = [
                (x, among[torch.randint(len(among), (count,), generator=rng).numpy()])
                for x, among in usable
            ]
            images = [Originals(lessons.rows, rows).images]
            images += [
                _versions(lessons.paired, chosen, side)
                for pairs, chosen in drawn
                for side in (pairs.first, pairs.second)
            ]
            with self.device.autocast():
                task, *sides = self._logits(_joined(images)).split([len(x) for x in images])
            penalties = [
                self._penalty(*each, first, second)
                for each, first, second in zip(drawn, sides[::2], sides[1::2], strict=True)
            ]
            # The cheapest way to meet the penalty is to say the same of every image. So the offset
            # moves until each class is chosen as often as the original chose it.
            now = Decisions.of(task.detach().softmax(1).cpu().numpy(), settings).predicted
            excess = np.bincount(now, minlength=classes) - np.bincount(
                decided[rows], minlength=classes
            )
            held.tilt += held.tilt.new_tensor(excess) / TASK_ROWS * min(STEERING / steps, 0.3)
            return F.cross_entropy(task + held.tilt, targets[rows]) + penalty * sum(
                penalties
            ) / max(len(drawn), 1)

        title = f"Retraining at λ = {penalty:g}" if penalty else "Retraining by reweighting"
        # In evaluation mode throughout, so that no batch statistic learns from generated images.
        with evaluating(self.module), repeatable(seed):
            train(
                held,
                loss,
                steps=steps,
                device=self.device,
                title=title,
                rate=RATE,
                layout=self.layout,
                rng=rng,
                checkpoint=checkpoint,
            )
        self.take(self.state())  # back in the original's precision
        return self.state()

    def _task(self, lessons: Lessons) -> tuple[Tensor, Tensor]:
        """Each row's target, and an offset to the logits that allows for the original's leaning."""
        original = torch.tensor(lessons.original).float()
        targets = F.one_hot(torch.tensor(lessons.truth), original.shape[1]).float()
        targets = targets if lessons.has_label else original
        weights = torch.tensor(lessons.weights / lessons.weights.sum()).float()
        tilt = (weights @ targets + 1e-3).log() - (weights @ original + 1e-3).log()
        return targets.to(self.device.name), tilt.to(self.device.name)

    def _penalty(self, pairs: Pairs, rows: Array, first: Tensor, second: Tensor) -> Tensor:
        if pairs.shaped is None or pairs.wanted is None:
            # The MSE of centred logits, since adding one number to all of them is no change.
            return (second - first).var(1, correction=0).mean()
        prior, steps = pairs.shaped.prior, len(pairs.shaped.settings) - 1
        rises = self.classifier.log_odds(second) - self.classifier.log_odds(first)
        gaps = departure(rises, rises.new_tensor(pairs.wanted[rows]), prior.shape)
        return (steps * gaps - prior.tolerance).relu().mean()

    def _logits(self, images: Pictures) -> Tensor:
        batches = list(self.classifier.prepared(images))
        if len({batch.shape[1:] for batch in batches}) == 1:
            batches = [torch.cat(batches)]
        outputs = torch.cat([self.classifier.forward(batch) for batch in batches])
        return as_logits(outputs.float(), self.classifier.settings)

    def _fastest_layout(self, sample: Pictures) -> torch.memory_format:
        """Channels last, unless the model's code depends on the usual layout."""
        layout = torch.contiguous_format
        with evaluating(self.module), suppress(InputError, RuntimeError), self.device.autocast():
            self.module.to(memory_format=torch.channels_last)
            self._logits(sample).sum().backward()
            layout = torch.channels_last
        self.module.zero_grad()
        self.take(self.original)
        return layout

    def _tensors(self) -> Iterator[Tensor]:
        tensors = (*self.module.parameters(), *self.module.buffers())
        return (each for each in tensors if each.is_floating_point())


class _Held(nn.Module):
    """Keeps a module in the mode that it is in, and the task's offset in its checkpoints."""

    def __init__(self, module: nn.Module, tilt: Tensor) -> None:
        super().__init__()
        self.module, self.tilt = module, nn.Buffer(tilt)

    def train(self, mode: bool = True) -> Self:
        return self


def _versions(rows: Rows, chosen: Array, edits: Edits | None) -> Pictures:
    framed = rows.images[chosen]
    if edits:
        is_edited = np.isin(chosen, edits.rows)
        framed[is_edited.tolist()] = edits.images[np.searchsorted(edits.rows, chosen[is_edited])]
    return Originals(rows, chosen).edited(np.arange(len(chosen)), framed)


def _joined(parts: list[Pictures]) -> Pictures:
    stacks = [part for part in parts if isinstance(part, Tensor)]
    return torch.cat(stacks) if len(stacks) == len(parts) else [x for part in parts for x in part]
