"""Pixels and their heat map, as a picture for a page."""

import base64

import numpy as np
from PIL import Image

from auditor.data.encoding import Array
from auditor.png import as_png
from auditor.report.figures import HEAT
from auditor.results import Picture

SHOWN_SIDE = 224
REAL, GENERATED = "Real image. Personal data.", "Generated counterfactual. Personal data."


def picture_of(
    pixels: Array,
    decision: str,
    score: float,
    is_generated: bool = False,
    heat: Array | None = None,
) -> Picture:
    """`pixels` are uint8, (C, H, W), and `heat` is from 0 to 1, of any size."""

    def uri(pixels: Array) -> str:
        content = as_png(pixels, GENERATED if is_generated else REAL, SHOWN_SIDE)
        return "data:image/png;base64," + base64.b64encode(content).decode()

    return Picture(
        image=uri(pixels),
        decision=decision,
        score=score,
        heat=uri(_overlay(pixels, heat)) if heat is not None and heat.any() else None,
        is_silent=heat is not None and not heat.any(),
    )


def _overlay(pixels: Array, heat: Array) -> Array:
    """The map over the image in grey. The stronger it is, the more it covers."""
    heat = np.asarray(Image.fromarray(heat).resize(pixels.shape[:0:-1], Image.Resampling.BILINEAR))
    stops, cover = np.linspace(0, 1, len(HEAT)), 0.45 + 0.3 * heat
    colours = np.array([np.interp(heat, stops, channel) for channel in zip(*HEAT, strict=True)])
    return np.asarray(cover * colours + (1 - cover) * pixels.mean(0), np.uint8)
