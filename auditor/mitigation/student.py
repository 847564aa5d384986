"""A copy of the classifier, and its fine-tuning."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from auditor import team
from auditor.checkpoints import Checkpoint
from auditor.classifier.classifier import Classifier
from auditor.classifier.network import evaluating
from auditor.classifier.outputs import as_logits
from auditor.data.images import Pictures
from auditor.device import Device, repeatable
from auditor.errors import InputError
from auditor.extras.concepts import pooled
from auditor.mitigation.lessons import Lessons
from auditor.mitigation.objective import PAIRS, TASK_ROWS, Objective, Tutoring
from auditor.training import train

State = dict[str, Tensor]
RATE = 0.003
OPERATIONS = 4e12  # of the forward passes in one run
FEWEST_STEPS, MOST_STEPS = 100, 1000
CANNOT = "Retrain the network that it was made from, as a factory with weights, or as a .pt2 file."


class Student:
    def __init__(self, classifier: Classifier, device: Device, sample: Pictures) -> None:
        """Refuses a model that cannot be trained."""
        self.classifier, self.module = classifier, classifier.network.module
        self.original, self.sample = self.state(), sample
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
        """Become the model with these weights, ready to be scored."""
        self._load(state)
        self.classifier.cast_understudy(self.sample, self.device)

    def fine_tune(
        self,
        lessons: Lessons,
        penalty: float,
        *,
        steps: int,
        seed: int,
        checkpoint: Checkpoint,
        tutoring: Tutoring | None = None,
    ) -> State:
        """From the original's weights, with the task loss plus `penalty` times the pairs'."""
        self._load(self.original)
        for tensor, _ in self.precisions:
            tensor.data = tensor.data.float() if tensor.element_size() < 4 else tensor.data
        rng = torch.Generator().manual_seed(seed)

        def logits_of(images: Pictures) -> Tensor:
            with self.device.autocast():
                return team.across(lambda part: self._logits(images[part], tutoring), len(images))

        objective = Objective(self.classifier, logits_of, lessons, penalty, steps, rng, tutoring)
        with evaluating(self.module), repeatable(seed):
            train(
                objective,
                objective,
                steps=steps,
                device=self.device,
                title=f"Retraining at λ = {penalty:g}" if penalty else "Retraining by reweighting",
                rate=RATE,
                layout=self.layout,
                rng=rng,
                checkpoint=checkpoint,
            )
        self._load(self.state())  # back in the original's precision
        return self.state()

    def _load(self, state: State) -> None:
        """In the original's precision and layout."""
        for tensor, precision in self.precisions:
            tensor.data = tensor.data.to(precision).contiguous()
        self.module.load_state_dict(state, strict=False)

    def _logits(self, images: Pictures, tutoring: Tutoring | None = None) -> Tensor:
        batches = list(self.classifier.prepared(images))
        if len({batch.shape[1:] for batch in batches}) == 1:
            batches = [torch.cat(batches)]

        def forward(batch: Tensor) -> Tensor:
            if not tutoring:
                return as_logits(self.classifier.forward(batch).float(), self.classifier.settings)
            maps, outputs = tutoring.layer.watch(batch)
            return torch.cat(
                [as_logits(outputs.float(), self.classifier.settings), pooled(maps)], 1
            )

        return torch.cat([forward(batch) for batch in batches])

    def _fastest_layout(self, sample: Pictures) -> torch.memory_format:
        """Channels last, unless the model's code depends on the usual layout."""
        layout = torch.contiguous_format
        with evaluating(self.module), suppress(InputError, RuntimeError), self.device.autocast():
            self.module.to(memory_format=torch.channels_last)
            self._logits(sample).sum().backward()
            layout = torch.channels_last
        self.module.zero_grad()
        self._load(self.original)
        return layout

    def _tensors(self) -> Iterator[Tensor]:
        tensors = (*self.module.parameters(), *self.module.buffers())
        return (each for each in tensors if each.is_floating_point())
