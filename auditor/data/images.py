"""Images from a folder, a zip file or memory, as uint8 tensors (N, C, H, W)."""

import hashlib
import io
import os
import unicodedata
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Protocol

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageFile, ImageMode, ImageOps
from torch import Tensor

from auditor.data.encoding import Array
from auditor.data.table import Table
from auditor.errors import InputError

SMALLEST_SIDE, LARGEST_SIDE = 8, 2048


class Images(Protocol):
    shape: tuple[int, int, int]
    digests: list[str]  # of each row's image

    def read(self, rows: Array) -> Tensor: ...


class ImageArray:
    """uint8 images that are already in memory: (N, H, W), (N, H, W, C) or (N, C, H, W)."""

    def __init__(self, images: Array | Tensor) -> None:
        pixels = torch.as_tensor(np.array(images))
        if pixels.ndim == 3:
            pixels = pixels[:, None]
        elif pixels.ndim == 4 and pixels.shape[3] in (1, 3):
            pixels = pixels.permute(0, 3, 1, 2)
        if pixels.dtype != torch.uint8 or pixels.ndim != 4 or pixels.shape[1] not in (1, 3):
            raise InputError(
                f"The images are {pixels.dtype} of shape {tuple(images.shape)}. "
                "Pass uint8 values from 0 to 255, with 1 or 3 channels."
            )
        self.pixels = pixels.contiguous()
        self.shape = _within_limits("Each image", *pixels.shape[1:])
        self.digests = [hashlib.sha256(each.numpy()).hexdigest() for each in self.pixels]

    def read(self, rows: Array) -> Tensor:
        return self.pixels[rows]


class ImageFiles:
    """The files that a column names. All are found, hashed and sized before any is decoded."""

    def __init__(self, source: Path, table: Table, names: pd.Series) -> None:
        self.source, self.table, self.names = source, table, names
        with _opened(source) as (files, read):
            self.files = self._locate(files)
            self.digests, headers = [], []
            for row, file in enumerate(self.files):
                with self._blaming(row):
                    content = read(file)
                    headers.append(_header(Image.open(io.BytesIO(content))))
                self.digests.append(hashlib.sha256(content).hexdigest())
        found = pd.DataFrame(headers, names.index, ["colour", "deep", "size"])
        if found.deep.any():
            raise table.fault(names[found.deep], "has over 8 bits a channel", "Save it with 8.")
        height, width = usual = found["size"].value_counts().index[0]
        odd = found["size"].map(lambda size: size != usual)
        if odd.any():
            problem = f"is not {width}×{height} pixels, as most images are"
            raise table.fault(names[odd], problem, "Resize all images to one size.")
        self.shape = _within_limits(
            f"Each image in {source}", 3 if found.colour.any() else 1, *usual
        )

    def read(self, rows: Array) -> Tensor:
        channels, height, width = self.shape
        pixels = np.empty((len(rows), height, width, channels), np.uint8)
        with _opened(self.source) as (_, read), _refusing_truncated():
            for slot, row in zip(pixels, rows, strict=True):
                with self._blaming(row):
                    image = Image.open(io.BytesIO(read(self.files[row])))
                    ImageOps.exif_transpose(image, in_place=True)
                    slot[:] = np.atleast_3d(
                        np.asarray(image.convert("RGB" if channels == 3 else "L"))
                    )
        return torch.from_numpy(pixels).permute(0, 3, 1, 2)

    def _locate(self, files: Iterable[str]) -> list[str]:
        """A name may leave out leading folders and the extension, if one file is left."""
        known, exact, loose = Image.registered_extensions(), {}, defaultdict(list)
        for file in files:
            path = _normal(file)
            exact[path] = [file]
            if path.suffix.lower() in known and not path.name.startswith("._"):
                for start in range(len(path.parts)):
                    tail = "/".join(path.parts[start:])
                    loose[tail].append(file)
                    loose[tail.removesuffix(path.suffix)].append(file)
        matches = self.names.map(lambda name: exact.get(_normal(name)) or loose[str(_normal(name))])
        counts = matches.map(len)
        if (counts == 0).any():
            fix = "Add the file, correct its name or remove the row."
            raise self.table.fault(self.names[counts == 0], f"is not in {self.source}", fix)
        if (counts > 1).any():
            problem = f"fits several files in {self.source}"
            raise self.table.fault(
                self.names[counts > 1], problem, "Give its folder and extension."
            )
        located = matches.str[0]
        if located.duplicated().any():
            repeated = self.names[located == located[located.duplicated()].iloc[0]]
            raise self.table.fault(repeated, "is listed more than once", "Keep one row for it.")
        return list(located)

    @contextmanager
    def _blaming(self, row: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each decoder and each zip method has errors of its own
            fix = "Replace the file or remove the row."
            raise self.table.fault(
                self.names.iloc[[row]], f"is not a readable image ({type(error).__name__})", fix
            ) from error


@contextmanager
def _opened(source: Path) -> Iterator[tuple[Iterable[str], Callable[[str], bytes]]]:
    if source.is_dir():
        files = (
            Path(folder, name).relative_to(source).as_posix()
            for folder, _, names in os.walk(source, followlinks=True)
            for name in names
        )
        yield files, lambda file: (source / file).read_bytes()
    elif zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            yield archive.namelist(), archive.read
    else:
        raise InputError(f"{source} is neither a folder nor a zip file. Check data.images.")


@contextmanager
def _refusing_truncated() -> Iterator[None]:
    """WeasyPrint, like much training code, tells Pillow to fill in a cut-off image in silence."""
    lenient, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, False
    try:
        yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = lenient


def _normal(name: str) -> PurePosixPath:
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/"))


def _header(image: Image.Image) -> tuple[bool, bool, tuple[int, int]]:
    """Whether it has colour, whether it has more than 8 bits, and its upright height and width."""
    mode = ImageMode.getmode(image.mode)
    # The base class reads EXIF from the header alone; the PNG plugin's would decode the pixels.
    on_its_side = Image.Image.getexif(image).get(0x0112, 1) in (5, 6, 7, 8)
    size = image.size if on_its_side else image.size[::-1]
    return mode.basemode != "L", mode.typestr[-1] != "1", size


def _within_limits(title: str, channels: int, height: int, width: int) -> tuple[int, int, int]:
    if min(height, width) < SMALLEST_SIDE or max(height, width) > LARGEST_SIDE:
        raise InputError(
            f"{title} is {width}×{height} pixels. Resize them so that each side is from "
            f"{SMALLEST_SIDE} to {LARGEST_SIDE}."
        )
    return channels, height, width
