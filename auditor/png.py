"""Pixels as a PNG file that says what it shows."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo


def as_png(pixels: NDArray[Any], description: str, longest: int | None = None) -> bytes:
    """`pixels` are (C, H, W), from 0 to 255. Grey floats keep 16 bits."""
    if pixels.dtype != np.uint8:
        is_grey = (pixels == pixels[:1]).all()
        pixels = np.uint16((257 * pixels[:1]).round()) if is_grey else np.uint8(pixels.round())  # type: ignore[assignment]
    image = Image.fromarray(pixels[0] if len(pixels) == 1 else np.moveaxis(pixels, 0, 2))
    if longest:
        image.thumbnail((longest, longest))
    content, notice = io.BytesIO(), PngInfo()
    notice.add_text("Description", description)
    image.save(content, "png", pnginfo=notice)
    return content.getvalue()
