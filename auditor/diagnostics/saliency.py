"""A classifier's heat maps on the user's images, by the best method that it allows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from auditor.classifier.classifier import Classifier
from auditor.classifier.inside.layer import Layer, NoGradient, find_layer
from auditor.config import DiagnosticSettings
from auditor.data.encoding import Array
from auditor.data.images import Pictures
from auditor.diagnostics.gradcam import combine, enlarged
from auditor.diagnostics.pixel_maps import integrated_gradients, occlusion
from auditor.errors import InputError

Method = Literal["grad-cam++", "grad-cam", "occlusion"]
AnyMethod = Method | Literal["integrated gradients"]
LONGEST_SIDE = 64  # of a map
SUMMED_CELLS = 16  # on each side; single pixels' gradients are mostly noise


@dataclass(frozen=True)
class Seen:
    maps: Tensor  # (N, rows, columns), over the whole image, and not scaled
    features: Tensor | None  # (N, channels): the layer's mean activations


class Saliency:
    def __init__(
        self,
        classifier: Classifier,
        sample: Pictures,
        shape: tuple[int, int, int],
        settings: DiagnosticSettings,
    ) -> None:
        self.classifier, self._window = classifier, lru_cache(256)(self._find_window)
        scale = min(1, LONGEST_SIDE / max(shape[1:]))
        self.size = (max(1, round(shape[1] * scale)), max(1, round(shape[2] * scale)))
        self.layer: Layer | None = None
        self.note: str | None = None
        self.method: Method = "occlusion"
        try:
            inputs = next(classifier.prepared(sample[:4]))
            self.layer = find_layer(classifier, inputs, classifier.evidence, settings.layer)
        except NoGradient as error:
            self.note = f"Occlusion stands in for Grad-CAM++, since {error}."
            return
        # Attention is not piecewise linear, as Grad-CAM++ assumes.
        is_transformer = self.layer.layout == "tokens"
        self.gradient_method: Method = "grad-cam" if is_transformer else "grad-cam++"
        self.method = settings.saliency or self.gradient_method

    def every_map(self, image: Tensor, classes: list[bool]) -> Iterator[tuple[AnyMethod, Tensor]]:
        """By one method of each family that the model allows."""

        def by(method: AnyMethod) -> tuple[AnyMethod, Tensor]:
            return method, self.see([image], classes, method).maps

        if self.layer:
            yield by(self.gradient_method)
        yield by("occlusion")
        with suppress(RuntimeError, InputError):  # the pixels have no gradient
            yield by("integrated gradients")

    def see(
        self, images: Pictures, classes: list[bool] | None = None, method: AnyMethod | None = None
    ) -> Seen:
        """The evidence for the marked classes against the rest; by default, the positive ones."""
        score, coarse, features = (
            partial(self.classifier.evidence, classes=classes),
            list[Tensor](),
            [],
        )
        method = method or self.method
        for inputs in self.classifier.prepared(images):
            if self.layer:
                activations, gradients = self.layer.read(inputs, score)
                features.append(activations.mean((2, 3)))
            if method == "occlusion":
                coarse += occlusion(self.classifier, inputs, score)
            elif method == "integrated gradients":
                parts = integrated_gradients(self.classifier, inputs, score)
                coarse += F.adaptive_avg_pool2d(parts, SUMMED_CELLS).relu()
            else:
                coarse += combine(activations, gradients, method == "grad-cam++")
        maps = torch.zeros(len(images), *self.size)
        for whole, part, image in zip(maps, coarse, images, strict=True):
            window = whole[self._window(image.shape)]
            window.copy_(enlarged(part[None], window.shape)[0])
        return Seen(maps, torch.cat(features) if features else None)

    def _find_window(self, shape: torch.Size) -> tuple[slice, slice]:
        """The part of an image that the model's preparation keeps, found by sending it ramps."""
        down, along = (torch.linspace(0, 255, side) for side in shape[1:])
        ramps = [torch.tensor(0.0), torch.tensor(255.0), down[:, None], along]
        black, white, *kept = self.classifier.prepare(
            [each.round().byte().expand(shape) for each in ramps]
        )
        window = []
        for ramp, side in zip(kept, self.size, strict=True):
            shares = ((ramp - black) / (white - black))[(white - black).abs() > 1e-6].clamp(0, 1)
            start = min(round(side * float(shares.min())), side - 1)
            window.append(slice(start, max(round(side * float(shares.max())), start + 1)))
        return window[0], window[1]


def to_peak(maps: Tensor) -> Array:
    """From 0 to 1, to be shown. Maps without a signal stay at 0."""
    return (maps / maps.max().clamp(min=1e-30)).numpy()
