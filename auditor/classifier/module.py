"""A torch module as a Classifier."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from auditor.config import Model
from auditor.data.encoding import Array
from auditor.device import batches, repeatable
from auditor.errors import InputError


class ModuleClassifier:
    """Runs the module where it is, in its own precision, and leaves it as it was."""

    def __init__(self, module: nn.Module, settings: Model, name: str, source: bytes = b"") -> None:
        self.module, self.settings, self.name = module, settings, name
        content = hashlib.sha256(source + repr(module).encode())
        for key, tensor in module.state_dict().items():
            if isinstance(tensor, Tensor):
                content.update(key.encode())
                content.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
        self.digest = content.hexdigest()

    def probabilities(self, images: Tensor) -> Array:
        height, width = self.settings.size or images.shape[2:]
        with _evaluating(self.module), repeatable(), torch.no_grad():
            parts = batches(len(images), max(height * width, images[:1, 0].numel()))
            outputs = [self._outputs(images[part]) for part in parts]
        if not outputs:
            return np.empty((0, len(self.settings.classes)))
        return self._as_probabilities(torch.cat(outputs))

    def check(self, images: Tensor) -> None:
        """Refuse a model that cannot take these images, or whose answer is left to chance."""
        with _evaluating(self.module), repeatable(), torch.no_grad():
            first, second = (self._outputs(images) for _ in range(2))
        sums_to_one = first.min() >= 0 and np.allclose(first.sum(1).numpy(), 1, atol=1e-3)
        if sums_to_one and "output" not in self.settings.model_fields_set:
            raise InputError(
                f"The outputs of {self.name} add up to 1. Under [model], say what they are: "
                'output = "probabilities" or "logits".'
            )
        if np.abs(self._as_probabilities(first) - self._as_probabilities(second)).max() > 1e-4:
            raise InputError(
                f"{self.name} gives different scores for the same image, so a flip would mean "
                "nothing. Turn off dropout and random augmentation in its evaluation mode."
            )

    def _outputs(self, images: Tensor) -> Tensor:
        tensors = chain(self.module.parameters(), self.module.buffers())
        like = next((each for each in tensors if each.is_floating_point()), torch.empty(0))
        inputs = images.to(like.device) / 255
        if self.settings.size:
            inputs = F.interpolate(inputs, self.settings.size, mode="bilinear", antialias=True)
        mean, std = (
            inputs.new_tensor(x).view(-1, 1, 1) for x in (self.settings.mean, self.settings.std)
        )
        inputs = ((inputs - mean) / std).to(like.dtype).contiguous()
        try:
            outputs = self.module(inputs)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            raise InputError(
                f"{self.name} fails on images of shape {tuple(inputs.shape[1:])}: {error}. "
                "Check model.size; three values for model.mean turn grey images into RGB."
            ) from error
        if not isinstance(outputs, Tensor) or len(images) not in (1, *outputs.shape[:1]):
            raise InputError(
                f"{self.name} returns a {type(outputs).__name__} without one row for each image. "
                "Wrap it so that it returns one tensor of logits or probabilities."
            )
        return outputs.cpu().double().reshape(len(images), -1)

    def _as_probabilities(self, outputs: Tensor) -> Array:
        count, classes = outputs.shape[1], len(self.settings.classes)
        if count != classes and (count, classes) != (1, 2):
            raise InputError(
                f"{self.name} has {count} outputs, but model.classes lists {classes}. "
                "List one class for each output, or two for a single output."
            )
        if not outputs.isfinite().all():
            raise InputError(
                f"{self.name} returns NaN or infinity. Check its weights and model.std."
            )
        if self.settings.output == "logits":
            return (F.pad(outputs, (1, 0)) if count == 1 else outputs).softmax(1).numpy()
        if outputs.min() < 0 or outputs.max() > 1:
            raise InputError(
                f"{self.name} returns values from {outputs.min():.3g} to {outputs.max():.3g}, "
                'which are not probabilities. Use output = "logits".'
            )
        return (torch.cat([1 - outputs, outputs], 1) if count == 1 else outputs).numpy()


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    modes = {each: each.training for each in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for each, training in modes.items():
            each.training = training
