"""The one size and depth at which a data set's images are edited."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from auditor.config.sections import LARGEST_SIDE, SMALLEST_SIDE
from auditor.data.decoding import Header
from auditor.errors import InputError

USUAL_SIDE = 256  # where images differ in size, or are too large to be edited as they are
MOST_BYTES = 2**31  # of all images, for them to be edited as they are


@dataclass(frozen=True)
class Frame:
    shape: tuple[int, int, int]
    most_pixels: int  # in one image as it came
    gain: float  # brightens 16-bit files that use only their lower bits
    is_native: bool  # every image is just as it is framed

    @classmethod
    def of(cls, headers: Sequence[Header], side: int | None = None) -> "Frame":
        """`side` is the longest that is wanted."""
        channels, sizes = 3 if any(h.colour for h in headers) else 1, [h.size for h in headers]
        height, width = np.median(sizes, axis=0)
        if min(height, width) < SMALLEST_SIDE:
            raise InputError(
                f"The images are {width:g}×{height:g} pixels. Each side needs {SMALLEST_SIDE}."
            )
        is_uniform = len({*sizes}) == 1
        fits = len(sizes) * channels * height * width <= MOST_BYTES
        as_they_are = is_uniform and fits and max(height, width) <= LARGEST_SIDE
        scale = min(1, (side or (LARGEST_SIDE if as_they_are else USUAL_SIDE)) / max(height, width))
        height, width = (max(SMALLEST_SIDE, round(each * scale)) for each in (height, width))
        peak = max(255 if each.peak is None else each.peak for each in headers)
        gain = 2.0 ** math.floor(math.log2(255 / max(peak, 0.5)))
        is_shallow = all(each.peak is None for each in headers)
        is_native = is_uniform and scale == 1 and is_shallow
        return cls((channels, height, width), max(map(math.prod, sizes)), gain, is_native)

    def fit(self, image: Tensor) -> Tensor:
        """An image from 0 to 255 of any size, as uint8 in the frame."""
        if image.is_floating_point():
            image = _resized(image * self.gain, self.shape[1:]).round().clamp(0, 255).byte()
        return _resized(image, self.shape[1:])

    def carry(self, original: Tensor, framed: Tensor, edited: Tensor) -> Tensor:
        """The original, with the change that was made to its framed copy."""
        if torch.equal(framed, edited):
            return original
        change = _resized((edited.float() - framed) / self.gain, original.shape[1:])
        carried = change.add_(original).clamp_(0, 255)
        return carried if original.is_floating_point() else carried.round_().byte()


def _resized(image: Tensor, size: Sequence[int]) -> Tensor:
    if tuple(image.shape[1:]) == tuple(size):
        return image
    shrinks = any(new < old for new, old in zip(size, image.shape[1:], strict=True))
    return torch.as_tensor(F.interpolate(image[None], size, mode="bilinear", antialias=shrinks)[0])
