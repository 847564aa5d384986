"""The seam between any model and the audit: images in, scores and decisions out."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby

import numpy as np
import torch
from torch import Tensor

from auditor.classifier.decisions import Decisions
from auditor.classifier.inputs import Preparation
from auditor.classifier.network import Network, blaming, evaluating
from auditor.classifier.outputs import as_logits, as_probabilities, chosen_outputs
from auditor.classifier.understudy import (
    FEWEST_IMAGES,
    WIDEST_DOUBT,
    Understudy,
    doubt,
    errors,
    is_worth_copying,
    rechecked,
)
from auditor.config import Model, Source
from auditor.data.encoding import Array
from auditor.data.images import Pictures
from auditor.device import Device, batches, repeatable
from auditor.errors import InputError


class Runner:
    """Runs the network where it is, in its own precision, and leaves it as it was."""

    def __init__(self, network: Network, source: Source) -> None:
        self.network, self.head = network, source.head
        self.name, self.digest = network.name, network.digest
        self.prepare = Preparation.of(network, source)
        self.one_by_one = False  # for a model whose answer depends a little on its batch

    def outputs(self, images: Pictures, seed: int = 0) -> Tensor:
        """Images from 0 to 255 -> (N, outputs), as the model gives them."""
        with evaluating(self.network.module), repeatable(seed), torch.no_grad():
            parts = [self.forward(inputs).cpu() for inputs in self.prepared(images)]
        return torch.cat(parts).double()

    def prepared(self, images: Pictures) -> Iterator[Tensor]:
        """The model's inputs in order, in batches of one size."""
        size = self.prepare.settings.size
        runs: list[Pictures] = [images]
        if not isinstance(images, Tensor) and not size:
            runs = [list(run) for _, run in groupby(images, lambda image: image.shape)]
        for run in runs:
            own = run[0][0].numel() if isinstance(run, Tensor) or not size else 0
            for part in batches(len(run), max(own, size[0] * size[1] if size else 0)):
                inputs = self.prepare(run[part])
                yield from inputs.split(1 if self.one_by_one else len(inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        """Prepared inputs -> (N, outputs), with gradients where the format has them."""
        fix = "Check model.size and model.channels."
        with blaming(f"{self.name}, on images of shape {tuple(inputs.shape[1:])},", fix):
            returned = self.network.module(self.placed(inputs))
        return chosen_outputs(returned, len(inputs), self.network, self.head)

    def placed(self, inputs: Tensor) -> Tensor:
        """On the network's device, in its precision."""
        module = self.network.module
        tensors = chain(module.parameters(), module.buffers())
        like = next((each for each in tensors if each.is_floating_point()), torch.empty(0))
        if isinstance(module, Understudy):
            return inputs.to(like.device, memory_format=torch.channels_last)
        return inputs.to(like.device, like.dtype).contiguous()


class Classifier(Runner):
    def __init__(self, network: Network, settings: Model) -> None:
        super().__init__(network, settings)
        self.settings, self.classes = settings, [str(name) for name in settings.classes]
        self.understudy: Classifier | None = None
        self.errors = np.empty(0)  # the understudy's, on a sample

    def cast_understudy(self, sample: Pictures, device: Device) -> None:
        """Score with a faster copy of the present weights, if that pays and agrees closely."""
        self.understudy, module = None, self.network.module
        if self.one_by_one or not is_worth_copying(module, device):
            return
        with suppress(Exception):  # its code may depend on the layout or the precision
            twin = Classifier(
                replace(self.network, module=Understudy(module, device)), self.settings
            )
            self.errors = errors(twin.probabilities(sample), self.probabilities(sample))
            self.understudy = twin if doubt(self.errors) <= WIDEST_DOUBT else None

    def probabilities(self, images: Pictures) -> Array:
        """Images from 0 to 255 -> (N, classes)."""
        if not len(images):
            return np.empty((0, len(self.classes)))

        def exact(rows: Array | None = None) -> Array:
            outputs = self.outputs(images if rows is None else _chosen(images, rows))
            return as_probabilities(outputs, self.settings, self.name).numpy()

        if self.understudy and len(images) >= FEWEST_IMAGES:
            with suppress(InputError):  # if the fault is the model's own, it comes again below
                rough = self.understudy.probabilities(images)
                return rechecked(rough, exact, self.errors, self.settings)
        return exact()

    def log_odds(self, logits: Tensor, classes: list[bool] | None = None) -> Tensor:
        """Of the marked classes, by default the positive ones, against the rest."""
        marked = torch.tensor(classes or self.settings.is_positive)
        return logits[:, marked].logsumexp(1) - logits[:, ~marked].logsumexp(1)

    def evidence(self, outputs: Tensor, classes: list[bool] | None = None) -> Tensor:
        """The same from the model's outputs, be they one logit, several or probabilities."""
        return self.log_odds(as_logits(outputs.float(), self.settings), classes)

    def decide(self, images: Pictures) -> Decisions:
        return Decisions.of(self.probabilities(images), self.settings)


def _chosen(images: Pictures, rows: Array) -> Pictures:
    return images[rows] if isinstance(images, Tensor) else [images[row] for row in rows]
