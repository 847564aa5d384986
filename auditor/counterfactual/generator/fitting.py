"""Fitting the built-in generator to images and their attributes."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from auditor.checkpoints import NO_CHECKPOINT, Checkpoint
from auditor.counterfactual.generator.flow import Batch
from auditor.counterfactual.generator.layered import LayeredGenerator
from auditor.counterfactual.generator.layers import (
    SMALL,
    SMALL_SIDE,
    Detail,
    Scale,
    Scene,
    Template,
    enlarge,
)
from auditor.counterfactual.generator.lighting import Lighting, fit_lighting
from auditor.counterfactual.generator.traces import (
    CELLS,
    Contrast,
    Design,
    footprint,
    local_statistics,
)
from auditor.data.encoding import Array, Encoding
from auditor.data.shelf import Stack, in_parts, pixels_of, stacked
from auditor.device import Device, repeatable
from auditor.training import row_sampler, steps_for

SURVEYED_ROWS = 6000  # enough to find traces; more would only find ones too faint to matter
BATCH, CROP = 64, 32


def fit_generator(
    images: Stack,
    attributes: pd.DataFrame,
    weights: Array,
    *,
    device: Device,
    held: Collection[str] = (),
    scale: Scale = SMALL,
    effort: float = 1.0,
    seed: int = 0,
    checkpoint: Checkpoint = NO_CHECKPOINT,
    scratch: Path | None = None,
) -> LayeredGenerator:
    """Fit to uint8 images (N, C, H, W), drawing rows in proportion to `weights`.

    The `held` attributes, such as the label, are conditioned on even where they leave no trace.
    What is too large for memory goes to the folder `scratch`.
    """
    rng = torch.Generator().manual_seed(seed)
    surveyed = np.sort(np.random.default_rng(seed).permutation(len(images))[:SURVEYED_ROWS])
    parts = (images[rows] for rows in in_parts(surveyed, images.shape[1:]))
    sample = stacked(parts, len(surveyed), scratch), attributes.iloc[surveyed]
    survey = _Survey(*sample, Design(attributes), scale, checkpoint)
    draw_rows = row_sampler(weights, rng)

    def conditioning(footprints: dict[str, Tensor]) -> tuple[Encoding, Tensor]:
        names = [name for name, cells in footprints.items() if cells.any() or name in held]
        names = names or list(footprints)
        kept = torch.tensor([name in names for name in footprints])
        return Encoding(attributes[names]), torch.stack(list(footprints.values()))[kept]

    lighting, detail = survey.lighting, None
    scene_footprints, detail_footprints = (checkpoint / "footprints").once(survey.footprints)
    with repeatable(seed):
        scene = Scene(images.shape[1:], *conditioning(scene_footprints), device, scale)
        shrunk = (scale.shrink(each).half() for each in _neutral(images, attributes, lighting))
        scenes = stacked(shrunk, len(images), scratch)
        encoded = scene.encode(attributes)

        def draw_scenes() -> Batch:
            rows = draw_rows(BATCH)
            return scene.batch(scenes[rows].to(device.name).float(), encoded[rows])

        steps = scene_steps(images.shape, scale.factor * effort)
        scene.flow.fit(
            draw_scenes,
            steps=steps,
            rng=rng,
            title="Fitting the generator",
            checkpoint=checkpoint / "scene",
        )
        if detail_footprints:
            encoding, footprints = conditioning(
                {
                    name: cells.maximum(scene_footprints[name])
                    for name, cells in detail_footprints.items()
                }
            )
            detail = Detail(survey.template(encoding), encoding, footprints, device, scale)
            sources = int(np.clip(2**19 // pixels_of(images), 2, 16))

            def draw_details() -> Batch:
                rows = draw_rows(sources).numpy()
                table = attributes.iloc[rows]
                neutral = lighting.undo(images[rows].to(device.name) / 255, table)
                smooth = enlarge(scale.shrink(neutral), neutral)
                return _crops(detail.batch(neutral - smooth, smooth, detail.encode(table)), rng)

            detail.flow.fit(
                draw_details,
                steps=steps,
                rng=rng,
                title="Fitting fine detail",
                checkpoint=checkpoint / "detail",
            )
    return LayeredGenerator(lighting, scene, detail)


def scene_steps(size: torch.Size, effort: float) -> int:
    """More for a larger data set, and for small images, whose steps are cheaper."""
    return steps_for(size[0], effort * (90 if max(size[2:]) <= SMALL_SIDE else 42))


def _neutral(images: Stack, table: pd.DataFrame, lighting: Lighting) -> Iterator[Tensor]:
    count = max(1, 2**20 // pixels_of(images))
    for start in range(0, len(images), count):
        yield lighting.undo(images[start : start + count] / 255, table.iloc[start : start + count])


def _crops(whole: Batch, rng: torch.Generator) -> Batch:
    rows = torch.arange(BATCH) % len(whole.images)
    tops, lefts = (
        (4 * torch.randint(max(side - CROP, 0) // 4 + 1, (BATCH,), generator=rng)).tolist()
        for side in whole.images.shape[2:]
    )
    places = list(zip(rows.tolist(), tops, lefts, strict=True))

    def cut(images: Tensor) -> Tensor:
        return torch.stack([images[row, :, y : y + CROP, x : x + CROP] for row, y, x in places])

    return Batch(cut(whole.images), whole.attributes[rows], cut(whole.context))


class _Survey:
    """What statistics alone can tell of the attributes, before any network is trained."""

    def __init__(
        self,
        images: Stack,
        table: pd.DataFrame,
        design: Design,
        scale: Scale,
        checkpoint: Checkpoint,
    ) -> None:
        self.images, self.table, self.design, self.scale = images, table, design, scale
        self.contrasts = {name: Contrast(table, name, design) for name in table}
        self.lighting = Lighting(design, (checkpoint / "lighting").once(self._tone_curves))

    def _tone_curves(self) -> dict[str, Tensor]:
        # Sampled, not averaged: a tone curve acts on single pixels.
        size = [min(32, side) for side in self.images.shape[2:]]
        parts = in_parts(self.images, (4, *self.images.shape[1:]))
        samples = [F.interpolate(part / 255, size, mode="bilinear") for part in parts]
        return fit_lighting(
            torch.cat(samples), self.table, self.design, self.contrasts
        ).coefficients

    def footprints(self) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Each attribute's footprint in the scene, and in the detail if the images have any."""
        scenes, details = [], []
        for neutral in _neutral(self.images, self.table, self.lighting):
            scene = self.scale.shrink(neutral)
            scenes.append(local_statistics(scene, CELLS))
            if max(neutral.shape[2:]) > self.scale.side:
                detail = local_statistics(neutral - enlarge(scene, neutral), CELLS)
                details.append(F.interpolate(detail, scenes[-1].shape[2:], mode="area"))
        return self._footprints(scenes), self._footprints(details) if details else {}

    def _footprints(self, parts: list[Tensor]) -> dict[str, Tensor]:
        statistics = torch.cat(parts)
        return {name: footprint(statistics, each) for name, each in self.contrasts.items()}

    def template(self, encoding: Encoding) -> Template:
        encoded = encoding(self.table)
        solver = torch.from_numpy(np.linalg.pinv(encoded - encoded.mean(0), 1e-3)).float()
        slopes, energy, start = torch.zeros(len(solver), *self.images.shape[1:]), 0.0, 0
        for neutral in _neutral(self.images, self.table, self.lighting):
            details = neutral - enlarge(self.scale.shrink(neutral), neutral)
            slopes += torch.tensordot(solver[:, start : start + len(details)], details, 1)
            energy += float(details.square().sum())
            start += len(details)
        return Template(
            slopes, torch.tensor(max((energy / self.images.shape.numel()) ** 0.5, 0.01))
        )
