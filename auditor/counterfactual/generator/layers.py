"""The two layers that flows render: the scene at a working size, and the detail finer than that."""

import math
from dataclasses import dataclass

import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from auditor.counterfactual.generator.flow import Batch, Flow, Manner, Path, stops_between
from auditor.counterfactual.generator.network import Shape, Velocity
from auditor.data.encoding import Encoding
from auditor.device import Device

SMALL_SIDE, MIDDLE_SIDE = 32, 64
FAINT, STRONG = 0.05, 0.10  # local size of a change, where 1 is black to white


@dataclass(frozen=True)
class Scale:
    side: int  # the longest at which shapes are rendered
    factor: int  # of the networks' widths, and of their steps

    def shrink(self, images: Tensor) -> Tensor:
        share = self.side / max(images.shape[2:])
        if share >= 1:
            return images
        size = [max(1, round(side * share)) for side in images.shape[2:]]
        return torch.as_tensor(F.interpolate(images, size, mode="bilinear", antialias=True))


SMALL = Scale(64, 1)
SCALES = {"small": SMALL, "large": Scale(128, 2)}


def enlarge(images: Tensor, like: Tensor) -> Tensor:
    return torch.as_tensor(F.interpolate(images, like.shape[2:], mode="bilinear"))


class Layer:
    """A flow that knows only the attributes that leave a trace in it, and edits only there."""

    def __init__(self, flow: Flow, encoding: Encoding, footprints: Tensor) -> None:
        self.flow, self.encoding = flow, encoding
        self.footprints = footprints.to(flow.device.name)
        """(attributes, rows, columns), in the encoding's order."""

    def encode(self, attributes: pd.DataFrame) -> Tensor:
        return torch.from_numpy(self.encoding(attributes)).float().to(self.flow.device.name)

    def footprint(self, real: pd.DataFrame, edited: pd.DataFrame) -> Tensor:
        """(N, 1, rows, columns): where the attributes that differ in each row leave a trace."""
        names = self.encoding.names
        differs = torch.tensor((real[names] != edited[names]).to_numpy(dtype="float32"))
        touched: Tensor = torch.tensordot(differs.to(self.footprints.device), self.footprints, 1)
        return touched[:, None].clamp(max=1)

    def change(self, path: Path, edited: Batch, footprint: Tensor, manner: Manner) -> Tensor:
        """The flow's change. A faint one outside the footprint is its own error, and is dropped."""
        change = torch.zeros_like(path.real.images)
        rows = footprint.flatten(1).any(1).nonzero()[:, 0]
        if not len(rows):
            return change
        change[rows] = self.flow.change(path, rows, edited, manner)
        size = F.avg_pool2d(change.square().mean(1, keepdim=True), 3, 1, 1).sqrt() / 2
        strong = ((size - FAINT) / (STRONG - FAINT)).clamp(0, 1)
        return change * torch.maximum(enlarge(footprint, change), strong)


class Scene(Layer):
    """Shapes and objects, on the whole image at no more than the working size."""

    def __init__(
        self,
        size: tuple[int, ...],
        encoding: Encoding,
        footprints: Tensor,
        device: Device,
        scale: Scale,
    ) -> None:
        channels, side = size[0], min(max(size[1:]), scale.side)
        patch, widths = (2, [32, 64, 128]) if side <= SMALL_SIDE else (4, [64, 96, 160])
        widths += [224] * (side > MIDDLE_SIDE)
        coarsest = 2 ** (len(widths) - 1)
        grid = coarsest * math.ceil(side / patch / coarsest)
        wider = tuple(scale.factor * width for width in widths)
        network = Velocity(Shape(channels, 0, len(encoding.owners), patch, wider, grid))
        # The larger the image, the more noise it takes to hide an attribute.
        taught = stops_between(2 / side, 30, 11)
        stops = (
            stops_between(4 / side, 20, 6) if side <= SMALL_SIDE else stops_between(9 / side, 20, 5)
        )
        super().__init__(Flow(network, taught, stops, device), encoding, footprints)
        self.shrink = scale.shrink

    def batch(self, scenes: Tensor, attributes: Tensor) -> Batch:
        return Batch(2 * scenes - 1, attributes, scenes[:, :0])


@dataclass(frozen=True)
class Template:
    """The mean detail at each pixel, linear in the attributes, and the spread around it."""

    slopes: Tensor  # (encoded attributes, C, H, W)
    spread: Tensor

    def at(self, attributes: Tensor) -> Tensor:
        return torch.as_tensor(torch.tensordot(attributes, self.slopes, 1))


class Detail(Layer):
    """Texture and edges at full size, given the scene. Its network is light and learns on crops."""

    def __init__(
        self,
        template: Template,
        encoding: Encoding,
        footprints: Tensor,
        device: Device,
        scale: Scale,
    ) -> None:
        channels, widths = template.slopes.shape[1], (64 * scale.factor,)
        network = Velocity(Shape(channels, 2 * channels + 2, len(encoding.owners), 4, widths, 0))
        taught, stops = stops_between(0.1, 3, 6), stops_between(0.3, 3, 4)
        super().__init__(Flow(network, taught, stops, device), encoding, footprints)
        self.template = Template(template.slopes.to(device.name), template.spread.to(device.name))
        self.scale = 0.5 / self.template.spread

    def batch(self, details: Tensor, scenes: Tensor, attributes: Tensor) -> Batch:
        """`scenes` are enlarged to the size of `details`."""
        pattern = self.template.at(attributes)
        axes = [torch.linspace(-1, 1, side, device=details.device) for side in details.shape[2:]]
        places = torch.stack(torch.meshgrid(*axes, indexing="ij")).expand(len(details), -1, -1, -1)
        context = torch.cat([2 * scenes - 1, self.scale * pattern, places], 1)
        return Batch(self.scale * (details - pattern), attributes, context)
