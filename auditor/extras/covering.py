"""What a classifier says of an image when parts of it are covered."""

import numpy as np
import torch
from torch import Tensor

from auditor.classifier.classifier import Classifier
from auditor.data.encoding import Array
from auditor.data.frame import Frame
from auditor.data.shelf import in_parts


def covered_chances(classifier: Classifier, frame: Frame, image: Tensor, masks: Tensor) -> Array:
    """(masks, classes), with each mask's place under the image's mean colour.

    `image` is as the classifier meets it, and `masks` are booleans (N, H, W) in the frame.
    """
    framed, found = frame.fit(image), []
    colour = framed.float().mean((1, 2), keepdim=True).round().byte()
    for part in in_parts(masks, image.shape):
        covered = torch.where(part[:, None], colour, framed)
        carried = (
            covered
            if frame.is_native and image.shape == framed.shape
            else torch.stack([frame.carry(image, framed, x) for x in covered])
        )
        found.append(classifier.probabilities(carried))
    return np.vstack(found)
