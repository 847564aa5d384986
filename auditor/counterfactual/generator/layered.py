"""The built-in generator: an image is a scene, plus its detail, under some lighting."""

from dataclasses import dataclass, replace

import pandas as pd
import torch
from torch import Tensor

from auditor.counterfactual.generator.flow import Path
from auditor.counterfactual.generator.layers import Detail, Scene, enlarge, shrink
from auditor.counterfactual.generator.lighting import Lighting


@dataclass(frozen=True)
class Latents:
    attributes: pd.DataFrame
    neutral: Tensor  # the images under average lighting
    scene: Path
    detail: Path | None


@dataclass(frozen=True)
class LayeredGenerator:
    lighting: Lighting
    scene: Scene
    detail: Detail | None  # None where the images are no larger than the working size
    strength: float = 1.0  # guidance: how hard the flows push towards the new attributes

    def with_strength(self, strength: float) -> "LayeredGenerator":
        return replace(self, strength=strength)

    def abduct(self, images: Tensor, attributes: pd.DataFrame) -> Latents:
        neutral = self.lighting.undo(images.to(self.scene.flow.device.name), attributes)
        scenes = shrink(neutral)
        scene = self.scene.flow.invert(self.scene.batch(scenes, self.scene.encode(attributes)))
        if not self.detail:
            return Latents(attributes, neutral, scene, None)
        smooth = enlarge(scenes, neutral)
        batch = self.detail.batch(neutral - smooth, smooth, self.detail.encode(attributes))
        return Latents(attributes, neutral, scene, self.detail.flow.invert(batch))

    def predict(self, latents: Latents, attributes: pd.DataFrame) -> Tensor:
        edited = replace(latents.scene.real, attributes=self.scene.encode(attributes))
        footprint = self.scene.footprint(latents.attributes, attributes)
        change = self.scene.change(latents.scene, edited, footprint, self.strength) / 2
        change = enlarge(change, latents.neutral)
        if self.detail and latents.detail:
            smooth = enlarge(shrink(latents.neutral), change) + change
            encoded = self.detail.encode(attributes)
            edited = self.detail.batch(torch.zeros_like(smooth), smooth, encoded)
            # Where the scene changes, its detail has to follow.
            footprint = footprint.maximum(self.detail.footprint(latents.attributes, attributes))
            texture = self.detail.change(latents.detail, edited, footprint, self.strength)
            pattern = self.detail.template.at(encoded - latents.detail.real.attributes)
            change = change + texture / self.detail.scale + pattern * enlarge(footprint, pattern)
        return self.lighting.apply(latents.neutral + change, attributes).cpu()
