"""Pictures of people and their heat maps. Only the annex and one person's explanation hold them."""

import base64
from dataclasses import dataclass

import numpy as np
import pandas as pd
from PIL import Image

from auditor.data.encoding import Array
from auditor.png import as_png
from auditor.report.figures import HEAT

SHOWN_SIDE = 224
REAL, GENERATED = "Real image. Personal data.", "Generated counterfactual. Personal data."


@dataclass(frozen=True)
class Picture:
    pixels: Array  # uint8, (C, H, W)
    decision: str
    score: float
    is_generated: bool = False
    heat: Array | None = None  # (rows, columns), from 0 to 1

    @property
    def uri(self) -> str:
        return self._uri(self.pixels)

    @property
    def has_signal(self) -> bool:
        return self.heat is not None and bool(self.heat.any())

    @property
    def heat_uri(self) -> str:
        """The map over the image in grey. The stronger it is, the more it covers."""
        assert self.heat is not None
        size = self.pixels.shape[:0:-1]
        heat = np.asarray(Image.fromarray(self.heat).resize(size, Image.Resampling.BILINEAR))
        stops, cover = np.linspace(0, 1, len(HEAT)), 0.45 + 0.3 * heat
        colours = np.array([np.interp(heat, stops, channel) for channel in zip(*HEAT, strict=True)])
        return self._uri((cover * colours + (1 - cover) * self.pixels.mean(0)).astype(np.uint8))

    def _uri(self, pixels: Array) -> str:
        content = as_png(pixels, GENERATED if self.is_generated else REAL, SHOWN_SIDE)
        return "data:image/png;base64," + base64.b64encode(content).decode()


@dataclass(frozen=True)
class Gallery:
    test: str
    typical: list[tuple[Picture, Picture]]
    strongest: list[tuple[Picture, Picture]]


@dataclass(frozen=True)
class Annex:
    galleries: list[Gallery]
    effects: pd.DataFrame | None  # each attribute's, by row of the table
    portraits: dict[int, Picture]  # of a few of those rows
