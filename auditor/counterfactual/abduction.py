"""Abduction: recover what is particular to each image, given its attributes."""

from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd
import torch
from torch import Tensor


class Generator(Protocol):
    """Images are floats (N, C, H, W) in [0, 1] on the CPU; `attributes` has a row for each."""

    def abduct(self, images: Tensor, attributes: pd.DataFrame) -> Any:
        """The images' latents, in any form that `predict` takes."""
        ...

    def predict(self, latents: Any, attributes: pd.DataFrame) -> Tensor:
        """The images that the latents give under these attributes, at the original size."""
        ...


@dataclass(frozen=True)
class Abduction:
    images: Tensor
    attributes: pd.DataFrame
    latents: Any
    residual: Tensor  # what the generator fails to reconstruct


@torch.no_grad()
def abduct(generator: Generator, images: Tensor, attributes: pd.DataFrame) -> Abduction:
    """`images` are uint8, (N, C, H, W)."""
    latents = generator.abduct(images / 255, attributes)
    residual = images / 255 - generator.predict(latents, attributes)
    return Abduction(images, attributes, latents, residual)
