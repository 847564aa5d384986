"""The Factor-VAE as a generator: an edit moves the latents as its attributes do in real images."""

from dataclasses import dataclass

import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from auditor import team
from auditor.checkpoints import NO_CHECKPOINT, Checkpoint
from auditor.config.sections import ExtraSettings
from auditor.counterfactual.vae.network import (
    FREE_LATENTS,
    WIDTHS,
    FactorVae,
    box_masks,
    losses_by_row,
)
from auditor.data.encoding import Array, Encoding
from auditor.data.rows import Rows
from auditor.device import Device, batches, repeatable
from auditor.training import row_sampler, steps_for, train

BATCH, CALIBRATED_ROWS = 64, 2000


@dataclass(frozen=True)
class Code:
    latents: Tensor  # (N, D), the posterior's mean
    attributes: pd.DataFrame


class VaeGenerator(nn.Module):
    def __init__(self, rows: Rows, device: Device, seed: int = 0) -> None:
        """`rows` are those that it is fitted on."""
        super().__init__()
        self.rows, self.device, self.seed = rows, device, seed
        self.encoding = Encoding(rows.attributes)
        self.side = next(side for side in WIDTHS if side >= min(max(rows.shape[1:]), 64))
        self.taught = len(self.encoding.owners)
        with repeatable(seed):
            self.network = FactorVae(rows.shape[0], self.side, self.taught)
        self.slopes = nn.Buffer(torch.zeros(self.taught, self.taught + FREE_LATENTS))
        self.to(device.name, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def fit(
        self,
        weights: Array,
        boxes: Array | None,
        settings: ExtraSettings,
        effort: float = 1.0,
        checkpoint: Checkpoint = NO_CHECKPOINT,
    ) -> None:
        """Rows are drawn in proportion to `weights`."""
        rng, rows = torch.Generator().manual_seed(self.seed), self.rows
        draw_rows, labels = row_sampler(weights, rng), self._labels(rows.attributes)
        labels[torch.rand(len(rows), generator=rng) > settings.labelled] = torch.nan
        corners = torch.full((len(rows), 2, 2), torch.nan) if boxes is None else torch.tensor(boxes)

        def loss() -> Tensor:
            drawn = draw_rows(BATCH)
            noise = torch.randn(BATCH, self.taught + FREE_LATENTS, generator=rng)
            given = noise, labels[drawn], box_masks(corners[drawn], self.side)

            def forward(part: slice) -> Tensor:
                images = self._squared(rows.images[drawn[part]] / 255)
                noise, taught, masks = (each[part].to(self.device.name) for each in given)
                with self.device.autocast():
                    both = losses_by_row(
                        self.network, images, noise, taught, masks, settings.box_weight
                    )
                return torch.column_stack(both)

            found = team.across(forward, BATCH)
            return found[:, 0].mean() + self.network.total_correlation(found[:, 1:], rng)

        with repeatable(self.seed):
            train(
                self.network,
                loss,
                steps=steps_for(len(rows), effort * (20 if self.side == 64 else 60)),
                device=self.device,
                title="Fitting the Factor-VAE",
                rng=rng,
                checkpoint=checkpoint,
            )
        self._calibrate(rows.sample(CALIBRATED_ROWS, self.seed))

    @torch.no_grad()
    def abduct(self, images: Tensor, attributes: pd.DataFrame) -> Code:
        with self.device.autocast():
            return Code(self.network.encode(self._squared(images))[0].cpu(), attributes)

    def predict(self, latents: Code, attributes: pd.DataFrame) -> Tensor:
        change = self._labels(attributes) - self._labels(latents.attributes)
        return self.decode(latents.latents + change @ self.slopes.cpu())

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        with self.device.autocast():
            images = self.network.decoder(latents.to(self.device.name)).sigmoid()
        return F.interpolate(images, self.rows.shape[1:], mode="bilinear").cpu()

    def latents_of(self, rows: Rows) -> Tensor:
        parts = batches(len(rows), rows.shape[1] * rows.shape[2])
        return torch.cat(
            [self.abduct(rows.images[x] / 255, rows.attributes[x]).latents for x in parts]
        )

    def _calibrate(self, sample: Array) -> None:
        """How the latents of real images differ with each attribute, the others held equal. Some
        of an attribute always ends up in latents that were not taught it."""
        rows = self.rows.only(sample)
        labels, latents = self._labels(rows.attributes), self.latents_of(rows)
        self.slopes.copy_(torch.linalg.pinv(labels - labels.mean(0), rtol=1e-3) @ latents)

    def _labels(self, attributes: pd.DataFrame) -> Tensor:
        return torch.from_numpy(self.encoding.in_units(attributes)).float()

    def _squared(self, images: Tensor) -> Tensor:
        images, size = images.to(self.device.name), (self.side, self.side)
        if images.shape[2:] == size:
            return images
        return F.interpolate(images, size, mode="bilinear", antialias=True).clamp(0, 1)
