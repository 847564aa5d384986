"""A network that reads attributes off full-size images."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from auditor import team
from auditor.checkpoints import NO_CHECKPOINT, Checkpoint
from auditor.data.encoding import Array, is_discrete, positions, with_rows
from auditor.data.shelf import Stack, pixels_of
from auditor.device import Device, batches, repeatable
from auditor.training import row_sampler, train

FEATURES = 64


@dataclass(frozen=True)
class Readings:
    values: dict[str, Array]
    """By attribute: (N, levels) probabilities, or (N, 1) values in the attribute's own units."""
    features: Array

    def __getitem__(self, rows: Array) -> "Readings":
        return Readings(
            {name: each[rows] for name, each in self.values.items()}, self.features[rows]
        )

    def replacing(self, rows: Array, new: "Readings") -> "Readings":
        values = {name: with_rows(old, rows, new.values[name]) for name, old in self.values.items()}
        return Readings(values, with_rows(self.features, rows, new.features))


class Reader(nn.Module):
    """Its first layer covers every pixel, so that no detail is lost to shrinking."""

    def __init__(self, shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        side = max(shape[1:])
        self.stride = 1 if side <= 16 else 2 if side <= 96 else 4
        stages = max(1, round(np.log2(side / self.stride / 4)))
        widths = [24, *[48, 64, 96, 96, 96, 96, 96][:stages]]
        self.entry = nn.Conv2d(shape[0], widths[0], self.stride + 2, self.stride, 1, bias=False)
        layers: list[nn.Module] = [nn.BatchNorm2d(widths[0]), nn.ReLU(inplace=True)]
        for before, after in pairwise(widths):
            layers += [
                *_convolution(before, after, 2),
                *(_convolution(after, after, 1) if after > 48 else ()),
            ]
        self.body = nn.Sequential(*layers)
        self.hidden = nn.Linear(widths[-1] * 10, FEATURES)
        self.exit = nn.Linear(FEATURES, outputs)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        images = (images / 127.5 - 1).contiguous(memory_format=torch.channels_last)
        maps = self.body(self.entry(images))
        layout = F.interpolate(maps, (3, 3), mode="bilinear")
        features = self.hidden(torch.cat([layout.flatten(1), maps.mean((2, 3))], 1))
        return self.exit(F.silu(features)), features


def _convolution(before: int, after: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(before, after, 3, stride, 1, bias=False)
    return [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]


def training_batch(pixels: int) -> int:
    return int(np.clip(2**20 // pixels, 8, 64))


class Probe:
    """`reference` gives the attributes' kinds, levels and scales."""

    def __init__(
        self, shape: tuple[int, ...], reference: pd.DataFrame, device: Device, seed: int = 0
    ) -> None:
        self.device, self.seed = device, seed
        self.widths = {
            name: len(column.cat.categories) if is_discrete(column) else 1
            for name, column in reference.items()
        }
        self.scales = {
            name: (column.mean(), column.std() or 1)
            for name, column in reference.items()
            if not is_discrete(column)
        }
        with repeatable(seed):
            network = Reader(shape, sum(self.widths.values()))
        self.network = network.to(device.name, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    def fit(
        self,
        images: Stack,
        attributes: pd.DataFrame,
        weights: Array,
        *,
        steps: int,
        title: str,
        checkpoint: Checkpoint = NO_CHECKPOINT,
    ) -> None:
        """Train on uint8 images, drawing rows in proportion to `weights`."""
        rng = torch.Generator().manual_seed(self.seed)
        draw_rows, (height, width) = row_sampler(weights, rng), images.shape[2:]
        count = training_batch(height * width)
        targets = {
            name: self._target(attributes[name]).to(self.device.name) for name in self.widths
        }
        margin = 1 + min(height, width) // 32

        def loss() -> Tensor:
            rows = draw_rows(count)
            # A small shift keeps it from learning the images by heart.
            down, along = torch.randint(-margin, margin + 1, (2,), generator=rng).tolist()
            shifted = images[rows].to(self.device.name).roll((down, along), (2, 3))
            outputs = self._run(shifted)[0]  # not shared out: its batch norms need all the rows
            losses = [
                F.smooth_l1_loss(output[:, 0], targets[name][rows], beta=0.3)
                if name in self.scales
                else F.cross_entropy(output, targets[name][rows], label_smoothing=0.02)
                for name, output in self._heads(outputs).items()
            ]
            return torch.stack(losses).mean()

        with repeatable(self.seed):
            train(
                self.network,
                loss,
                steps=steps,
                device=self.device,
                title=title,
                rng=rng,
                checkpoint=checkpoint,
            )

    @torch.no_grad()
    def read(self, images: Stack) -> Readings:
        def run(part: slice) -> list[Array]:
            return [each.cpu().numpy() for each in self._run(images[part].to(self.device.name))]

        with repeatable():
            parts = team.each(run, batches(len(images), pixels_of(images)))
        outputs, features = map(np.concatenate, zip(*parts, strict=True))
        values = {}
        for name, output in self._heads(torch.from_numpy(outputs).double()).items():
            mean, spread = self.scales.get(name, (0, 0))
            values[name] = (output * spread + mean if spread else output.softmax(1)).numpy()
        return Readings(values, features)

    def _run(self, images: Tensor) -> tuple[Tensor, Tensor]:
        with self.device.autocast():
            outputs, features = self.network(images)
        return outputs.float(), features.float()

    def _heads(self, outputs: Tensor) -> dict[str, Tensor]:
        return dict(zip(self.widths, outputs.split(list(self.widths.values()), 1), strict=True))

    def _target(self, column: pd.Series) -> Tensor:
        if is_discrete(column):
            return torch.tensor(positions(column)).long()
        mean, spread = self.scales[str(column.name)]
        return torch.tensor((positions(column) - mean) / spread).float()
