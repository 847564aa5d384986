"""Prediction: render the latents under other attributes."""

import pandas as pd
import torch
from torch import Tensor

from auditor.counterfactual.abduction import Abduction, Generator, abduct
from auditor.data.shelf import Stack, pixels_of
from auditor.device import batches

ROUND_TRIPS = 64  # images


@torch.no_grad()
def predict(generator: Generator, abduction: Abduction, attributes: pd.DataFrame) -> Tensor:
    """x + G(z, a') − G(z, a), as uint8. A row whose attributes are unchanged keeps its pixels."""
    changed = torch.tensor((attributes != abduction.attributes).any(axis=1).to_numpy())
    if not changed.any():
        return abduction.images
    edited = generator.predict(abduction.latents, attributes) + abduction.residual
    if not edited.isfinite().all():
        raise FloatingPointError("the generator returned NaN or infinity")
    pixels = (255 * edited).round().clamp(0, 255).byte()
    return torch.where(changed.view(-1, 1, 1, 1), pixels, abduction.images)


def counterfactuals(
    generator: Generator, images: Stack, attributes: pd.DataFrame, targets: pd.DataFrame
) -> Tensor:
    """Abduction and prediction in one, for any number of uint8 images."""
    parts = [
        predict(
            generator, abduct(generator, images[part], attributes.iloc[part]), targets.iloc[part]
        )
        for part in batches(len(images), pixels_of(images))
    ]
    return torch.cat(parts)


def round_trip(
    generator: Generator, images: Tensor, edits: Tensor, real: pd.DataFrame, targets: pd.DataFrame
) -> float:
    """The share of the edits that is left in the pixels after changing back."""
    back = counterfactuals(generator, edits, targets, real)
    left, moved = ((each.float() - images).norm() for each in (back, edits))
    return float(left / moved.clamp(min=1))
