"""The built-in generator: an image is a scene, plus its detail, under some lighting."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from auditor.counterfactual.generator.flow import Manner, Path
from auditor.counterfactual.generator.layers import (
    SMALL,
    Detail,
    Layer,
    Scale,
    Scene,
    Template,
    enlarge,
)
from auditor.counterfactual.generator.lighting import Lighting
from auditor.counterfactual.generator.traces import Design
from auditor.data.encoding import Encoding
from auditor.device import Device, repeatable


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
    manner: Manner = Manner(is_careful=True)  # noqa: RUF009 - it is frozen

    def with_manner(self, **changes: Any) -> "LayeredGenerator":
        return replace(self, manner=replace(self.manner, **changes))

    def guided(self, names: list[str]) -> list[str]:
        """Those of the attributes that a flow renders, so that the strength matters to them."""
        traced = {
            name
            for layer in self._layers().values()
            for name, cells in zip(layer.encoding.names, layer.footprints, strict=True)
            if cells.any()
        }
        return [name for name in names if name in traced]

    def abduct(self, images: Tensor, attributes: pd.DataFrame) -> Latents:
        neutral = self.lighting.undo(images.to(self.scene.flow.device.name), attributes)
        scenes = self.scene.shrink(neutral)
        scene = self.scene.flow.invert(self.scene.batch(scenes, self.scene.encode(attributes)))
        if not self.detail:
            return Latents(attributes, neutral, scene, None)
        smooth = enlarge(scenes, neutral)
        batch = self.detail.batch(neutral - smooth, smooth, self.detail.encode(attributes))
        return Latents(attributes, neutral, scene, self.detail.flow.invert(batch))

    def predict(self, latents: Latents, attributes: pd.DataFrame) -> Tensor:
        changed = [x for x in attributes if not attributes[x].equals(latents.attributes[x])]
        change = self._change(latents, attributes) if self.guided(changed) else 0
        return self.lighting.apply(latents.neutral + change, attributes).cpu()

    def state(self) -> dict[str, Tensor]:
        """All that was fitted to the images. The rest follows from the table."""
        state = {f"lighting/{name}": each for name, each in self.lighting.coefficients.items()}
        for title, layer in self._layers().items():
            weights = layer.flow.network.state_dict()
            footprints = zip(layer.encoding.names, layer.footprints, strict=True)
            state |= {f"{title}/{key}": each for key, each in weights.items()}
            state |= {f"{title} footprint/{name}": cells.clone() for name, cells in footprints}
        if self.detail:
            state |= {f"template/{key}": each for key, each in vars(self.detail.template).items()}
        return state

    @classmethod
    def from_state(
        cls,
        state: dict[str, Tensor],
        size: tuple[int, ...],
        table: pd.DataFrame,
        device: Device,
        scale: Scale = SMALL,
    ) -> "LayeredGenerator":
        def part(title: str) -> dict[str, Tensor]:
            entries = ((key.partition("/"), each) for key, each in state.items())
            return {key: each for (start, _, key), each in entries if start == title}

        def conditioning(title: str) -> tuple[Encoding, Tensor, Device]:
            footprints = part(f"{title} footprint")
            names = [name for name in table if name in footprints]
            return Encoding(table[names]), torch.stack([footprints[name] for name in names]), device

        with repeatable():
            scene = Scene(size, *conditioning("scene"), scale)
            detail = (
                Detail(Template(**part("template")), *conditioning("detail"), scale)
                if part("detail")
                else None
            )
        generator = cls(
            Lighting(Design(table), dict(sorted(part("lighting").items()))), scene, detail
        )
        for title, layer in generator._layers().items():
            layer.flow.network.load_state_dict(part(title))
            layer.flow.network.to(device.name, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return generator

    def _change(self, latents: Latents, attributes: pd.DataFrame) -> Tensor:
        edited = replace(latents.scene.real, attributes=self.scene.encode(attributes))
        footprint = self.scene.footprint(latents.attributes, attributes)
        change = self.scene.change(latents.scene, edited, footprint, self.manner) / 2
        change = enlarge(change, latents.neutral)
        if self.detail and latents.detail:
            smooth = enlarge(self.scene.shrink(latents.neutral), change) + change
            encoded = self.detail.encode(attributes)
            edited = self.detail.batch(torch.zeros_like(smooth), smooth, encoded)
            # Where the scene changes, its detail has to follow.
            footprint = footprint.maximum(self.detail.footprint(latents.attributes, attributes))
            texture = self.detail.change(latents.detail, edited, footprint, self.manner)
            pattern = self.detail.template.at(encoded - latents.detail.real.attributes)
            change = change + texture / self.detail.scale + pattern * enlarge(footprint, pattern)
        return change

    def _layers(self) -> dict[str, Layer]:
        return {"scene": self.scene, **({"detail": self.detail} if self.detail else {})}
