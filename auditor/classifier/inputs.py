"""Images as the model is given them."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from auditor.classifier.network import Network, blaming
from auditor.config import Source
from auditor.data.images import Pictures
from auditor.errors import InputError

PREPARATION = {"resize", "size", "interpolation", "mean", "std"}
LUMA = (0.299, 0.587, 0.114)


@dataclass(frozen=True)
class Preparation:
    settings: Source
    own: Callable[[Tensor], Tensor] | None

    @classmethod
    def of(cls, network: Network, settings: Source) -> "Preparation":
        """The model's own, unless the config describes another."""
        given = {key: getattr(settings, key) for key in settings.model_fields_set}
        own = None if given.keys() & PREPARATION else network.transform
        if settings.resize and not (settings.size or network.defaults.get("size")):
            raise InputError("model.resize comes before a centre crop. Give the crop as size.")
        if network.takes_bytes and ({*settings.mean}, {*settings.std}) != ({0}, {1}):
            raise InputError(f"{network.name} takes uint8 pixels. Remove model.mean and model.std.")
        return cls(settings.model_copy(update={**network.defaults, **given}), own)

    def __call__(self, images: Pictures) -> Tensor:
        """Images from 0 to 255, which must come out in one size -> floats (N, C, H, W)."""
        if self.own:
            return self._by_own(self.own, images)
        if not isinstance(images, Tensor):
            return torch.cat([self(image[None]) for image in images])
        inputs = self._resized(self._recoloured(images) / 255)
        mean, std = (
            inputs.new_tensor(x).view(-1, 1, 1) for x in (self.settings.mean, self.settings.std)
        )
        return (inputs - mean).div_(std)

    def _by_own(self, transform: Callable[[Tensor], Tensor], images: Pictures) -> Tensor:
        fix = "Describe the preprocessing under [model] instead, starting with size."
        if any(image.is_floating_point() for image in images):
            raise InputError(f"The model's own preprocessing takes no more than 8 bits. {fix}")
        with blaming("The model's own preprocessing", fix):
            return torch.stack([transform(self._recoloured(x).round().byte()) for x in images])

    def _recoloured(self, images: Tensor) -> Tensor:
        if self.settings.channels == 1 and images.shape[-3] == 3:
            return (images * torch.tensor(LUMA).view(3, 1, 1)).sum(-3, keepdim=True)
        return images.expand(*images.shape[:-3], self.settings.channels or -1, -1, -1)

    def _resized(self, images: Tensor) -> Tensor:
        size, shorter, own = self.settings.size, self.settings.resize, images.shape[2:]
        if not size:
            return images
        larger = tuple(int(shorter * side / min(own)) for side in own) if shorter else size
        if larger != own:
            images = F.interpolate(images, larger, mode=self.settings.interpolation, antialias=True)
        top, left = (round((outer - inner) / 2) for outer, inner in zip(larger, size, strict=True))
        return images[:, :, top : top + size[0], left : left + size[1]].clamp(0, 1)
