"""The U-Net that gives a flow its velocity."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

EMBEDDING = 128
DATA_VARIANCE = 0.25


@dataclass(frozen=True)
class Shape:
    channels: int
    context: int  # channels that the network sees but does not render
    attributes: int
    patch: int
    widths: tuple[int, ...]
    grid: int  # side of the learnt position map; 0 for a network that is trained on crops


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(4, width)
        self.first = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.modulation = nn.Linear(EMBEDDING, 2 * width)
        nn.init.zeros_(self.second.weight)

    def forward(self, hidden: Tensor, condition: Tensor) -> Tensor:
        gain, offset = self.modulation(condition)[:, :, None, None].chunk(2, 1)
        inner = torch.addcmul(offset, self.first(F.silu(self.norm(hidden))), 1 + gain)
        return torch.add(hidden, self.second(F.silu(inner)))


class Velocity(nn.Module):
    """Maps an image mixed with noise, (1 − t)·noise + t·image, to image − noise. Any size fits."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        widths, area = shape.widths, shape.patch**2
        self.condition_entry = nn.Linear(shape.attributes + 16, EMBEDDING)
        self.condition = nn.Sequential(nn.SiLU(), nn.Linear(EMBEDDING, EMBEDDING), nn.SiLU())
        self.entry = nn.Conv2d((shape.channels + shape.context) * area, widths[0], 1)
        self.position_entry = nn.Parameter(0.2 * torch.randn(1, widths[0], *[shape.grid or 1] * 2))
        self.falling = nn.ModuleList(Block(width) for width in widths)
        self.rising = nn.ModuleList(Block(width) for width in widths)
        self.shrink = nn.ModuleList(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(widths))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairwise(widths))
        self.exit = nn.Conv2d(widths[0], (shape.channels + 1) * area, 1)
        nn.init.zeros_(self.exit.weight)

    def forward(self, mixed: Tensor, time: Tensor, attributes: Tensor, context: Tensor) -> Tensor:
        t = time.view(-1, 1, 1, 1)
        variance = t**2 * DATA_VARIANCE + (1 - t) ** 2
        scaled = mixed * variance.rsqrt()
        level = time.clamp(min=0.003).logit() / 12 + 0.5  # of signal to noise, from about 0 to 1
        angles = level[:, None] * torch.arange(1, 9, device=time.device) * torch.pi / 2
        features = torch.cat([attributes, angles.sin(), angles.cos()], 1)
        output = self._unet(torch.cat([scaled, context], 1), features)
        painted, kept = output.float().split([self.shape.channels, 1], 1)
        # The best linear guess is built in, and a gate per pixel keeps or erases what is there.
        linear = (t * DATA_VARIANCE - (1 - t)) / variance
        # Faint noise takes a steep response to remove.
        return torch.addcmul(linear * mixed, painted + kept * scaled * t, (1.01 - t).rsqrt())

    def _unet(self, image: Tensor, features: Tensor) -> Tensor:
        condition = self.condition(self.condition_entry(features))
        height, width = image.shape[2:]
        unit = self.shape.patch * 2 ** len(self.shrink)
        padded = F.pad(image.to(condition.dtype), (0, -width % unit, 0, -height % unit))
        patches = F.pixel_unshuffle(padded, self.shape.patch)
        hidden = self.entry(patches.contiguous(memory_format=torch.channels_last))
        position = self.position_entry[:, :, : hidden.shape[2], : hidden.shape[3]]
        hidden, skips = hidden + position.to(hidden.dtype), []
        for level, shrink in enumerate(self.shrink):
            skips.append(self.falling[level](hidden, condition))
            hidden = shrink(skips[-1])
        hidden = self.rising[-1](self.falling[-1](hidden, condition), condition)
        for level in reversed(range(len(skips))):
            hidden = self.rising[level](self.grow[level](hidden) + skips[level], condition)
        return F.pixel_shuffle(self.exit(hidden).contiguous(), self.shape.patch)[
            ..., :height, :width
        ]
