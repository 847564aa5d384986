"""Fitting the built-in generator to images and their attributes."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from auditor.checkpoints import NO_CHECKPOINT, Checkpoint
from auditor.counterfactual.generator.flow import Batch
from auditor.counterfactual.generator.layered import LayeredGenerator
from auditor.counterfactual.generator.layers import (
    SMALL_SIDE,
    WORKING_SIDE,
    Detail,
    Scene,
    Template,
    enlarge,
    shrink,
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
from auditor.device import Device, repeatable
from auditor.training import row_sampler

SURVEYED_ROWS = 6000  # enough to find traces; more would only find ones too faint to matter
BATCH, CROP = 64, 32


def fit_generator(
    images: Tensor,
    attributes: pd.DataFrame,
    weights: Array,
    *,
    device: Device,
    held: Collection[str] = (),
    effort: float = 1.0,
    seed: int = 0,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> LayeredGenerator:
    """Fit to uint8 images (N, C, H, W), drawing rows in proportion to `weights`.

    The `held` attributes, such as the label, are conditioned on even where they leave no trace.
    """
    rng = torch.Generator().manual_seed(seed)
    surveyed = np.sort(np.random.default_rng(seed).permutation(len(images))[:SURVEYED_ROWS])
    survey = _Survey(images[surveyed], attributes.iloc[surveyed], Design(attributes), checkpoint)
    draw_rows = row_sampler(weights, rng)

    def conditioning(footprints: dict[str, Tensor]) -> tuple[Encoding, Tensor]:
        names = [name for name, cells in footprints.items() if cells.any() or name in held]
        names = names or list(footprints)
        kept = torch.tensor([name in names for name in footprints])
        return Encoding(attributes[names]), torch.stack(list(footprints.values()))[kept]

    lighting, detail = survey.lighting, None
    scene_footprints, detail_footprints = (checkpoint / "footprints").once(survey.footprints)
    with repeatable(seed):
        scene = Scene(images.shape[1:], *conditioning(scene_footprints), device)
        scenes = torch.cat([shrink(n).half() for n in _neutral(images, attributes, lighting)])
        encoded = scene.encode(attributes)

        def draw_scenes() -> Batch:
            rows = draw_rows(BATCH)
            return scene.batch(scenes[rows].to(device.name).float(), encoded[rows])

        steps = scene_steps(images.shape, effort)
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
            detail = Detail(survey.template(encoding), encoding, footprints, device)
            sources = int(np.clip(2**19 // images[0, 0].numel(), 2, 16))

            def draw_details() -> Batch:
                rows = draw_rows(sources).numpy()
                table = attributes.iloc[rows]
                neutral = lighting.undo(images[rows].to(device.name) / 255, table)
                smooth = enlarge(shrink(neutral), neutral)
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
    per_root_row = 90 if max(size[2:]) <= SMALL_SIDE else 42
    return max(10, round(effort * per_root_row * min(size[0], 25_000) ** 0.5))


def _neutral(images: Tensor, table: pd.DataFrame, lighting: Lighting) -> Iterator[Tensor]:
    count = max(1, 2**20 // images[0, 0].numel())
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
        self, images: Tensor, table: pd.DataFrame, design: Design, checkpoint: Checkpoint
    ) -> None:
        self.images, self.table, self.design = images, table, design
        self.contrasts = {name: Contrast(table, name, design) for name in table}
        self.lighting = Lighting(design, (checkpoint / "lighting").once(self._tone_curves))

    def _tone_curves(self) -> dict[str, Tensor]:
        # Sampled, not averaged: a tone curve acts on single pixels.
        size = [min(32, side) for side in self.images.shape[2:]]
        samples = [F.interpolate(x / 255, size, mode="bilinear") for x in self.images.split(16)]
        return fit_lighting(
            torch.cat(samples), self.table, self.design, self.contrasts
        ).coefficients

    def footprints(self) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Each attribute's footprint in the scene, and in the detail if the images have any."""
        scenes, details = [], []
        for neutral in _neutral(self.images, self.table, self.lighting):
            scene = shrink(neutral)
            scenes.append(local_statistics(scene, CELLS))
            if max(neutral.shape[2:]) > WORKING_SIDE:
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
            details = neutral - enlarge(shrink(neutral), neutral)
            slopes += torch.tensordot(solver[:, start : start + len(details)], details, 1)
            energy += float(details.square().sum())
            start += len(details)
        return Template(slopes, torch.tensor(max((energy / self.images.numel()) ** 0.5, 0.01)))
