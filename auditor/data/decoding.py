"""One image file, as upright pixels."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, ImageFile, ImageMode, ImageOps
from torch import Tensor

MOST_PIXELS = 64_000_000
ORIENTATION, PHOTOMETRIC, WHITE_IS_ZERO = 0x0112, 0x0106, 0


class UnusableImage(Exception):
    """Its arguments complete "the file ...", and give the fix."""


@dataclass(frozen=True)
class Header:
    colour: bool
    size: tuple[int, int]  # upright height and width
    peak: float | None  # the brightest pixel, from 0 to 255, if it has more than 8 bits


def read_header(content: bytes) -> Header:
    image = _open(content)
    # The base class reads EXIF from the header alone; the PNG plugin's would decode the pixels.
    # The TIFF plugin gives the upright size by itself.
    turned = image.format != "TIFF" and Image.Image.getexif(image).get(ORIENTATION) in (5, 6, 7, 8)
    peak = float(decode(content, 1).max()) if _is_deep(image) else None
    colour = ImageMode.getmode(image.mode).basemode != "L"
    return Header(colour, image.size if turned else image.size[::-1], peak)


def decode(content: bytes, channels: int) -> Tensor:
    """(C, H, W) from 0 to 255: uint8, or floats where the file has more than 8 bits."""
    image = _open(content)
    ImageOps.exif_transpose(image, in_place=True)
    if not _is_deep(image):
        pixels = np.array(image.convert("RGB" if channels == 3 else "L"))
        return torch.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1)
    pixels = np.array(image, np.float32) / (1 if image.mode == "F" else 65535)
    if not (pixels.min() >= 0 and pixels.max() <= 1):
        fix = "Scale it as the model expects, to 16 bits or to floats from 0 to 1."
        raise UnusableImage("has negative, missing or oversized values", fix)
    if getattr(image, "tag_v2", {}).get(PHOTOMETRIC) == WHITE_IS_ZERO:  # Pillow inverts only 8 bits
        pixels = 1 - pixels
    return torch.from_numpy(255 * pixels).expand(channels, -1, -1)


@contextmanager
def strict_decoders() -> Iterator[None]:
    """WeasyPrint, like much training code, tells Pillow to fill in a cut-off image in silence."""
    lenient, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, False
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = lenient


def _open(content: bytes) -> Image.Image:
    too_large = UnusableImage(f"is over the limit of {MOST_PIXELS:,} pixels", "Shrink it.")
    try:
        image = Image.open(io.BytesIO(content))
    except Image.DecompressionBombError as error:
        raise too_large from error
    if image.width * image.height > MOST_PIXELS:
        raise too_large
    return image


def _is_deep(image: Image.Image) -> bool:
    return ImageMode.getmode(image.mode).typestr[-1] != "1"
