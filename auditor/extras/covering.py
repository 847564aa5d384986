"""What a classifier says of an image when parts of it are covered."""

import torch
from torch import Tensor
from torch.nn import functional as F

from auditor.classifier.classifier import Classifier
from auditor.classifier.outputs import as_logits
from auditor.data.shelf import in_parts


def covered_logits(classifier: Classifier, image: Tensor, masks: Tensor) -> Tensor:
    """(masks, classes), with each mask's place under the image's mean colour.

    `image` is as the classifier meets it, and `masks` are booleans (N, H, W) of any size. The model
    itself scores them, since a copy's rounding would pass for a change.
    """
    colour, found = image.float().mean((1, 2), keepdim=True).to(image.dtype), []
    for part in in_parts(masks, image.shape):
        hidden = F.interpolate(part[:, None].byte(), image.shape[1:], mode="nearest-exact").bool()
        found.append(classifier.outputs(torch.where(hidden, colour, image)))
    return as_logits(torch.cat(found).float(), classifier.settings)
