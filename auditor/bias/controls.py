"""Changes that need no generator, to show how easily a model's decisions flip at all."""

from collections.abc import Callable

import torch
from torch import Tensor

from auditor.data.images import Pictures


def _brighter(images: Tensor) -> Tensor:
    brighter = (images * 1.2).clamp(max=255)
    return brighter if images.is_floating_point() else brighter.round().byte()


CONTROLS: dict[str, Callable[[Tensor], Tensor]] = {
    "horizontal flip": lambda images: images.flip(-1),
    "brightness +20%": _brighter,
}


def controlled(name: str, images: Pictures) -> Pictures:
    change = CONTROLS[name]
    return change(images) if torch.is_tensor(images) else [change(each) for each in images]
