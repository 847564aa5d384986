"""A table's images, from files or from memory. Each is (C, H, W), from 0 to 255."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Protocol, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from auditor.data.archive import Archive
from auditor.data.decoding import Header, UnusableImage, decode, read_header, strict_decoders
from auditor.data.encoding import Array
from auditor.data.frame import Frame
from auditor.data.table import Table
from auditor.errors import InputError, Problems

T = TypeVar("T")
Pictures = Tensor | Sequence[Tensor]  # stacked, or each of its own size
WORTH_THREADS = 128**2  # pixels; smaller images spend their time in Python


class Images(Protocol):
    frame: Frame
    digests: list[str]  # of each row's image
    sizes: Array  # its own height and width

    def read(self, rows: Array) -> Tensor:
        """uint8 in the frame, (N, C, H, W)."""
        ...

    def originals(self, rows: tuple[int, ...]) -> list[Tensor]:
        """At their own size and depth."""
        ...


class ImageArray:
    """uint8 images in an array, which is not copied: (N, H, W), (N, H, W, C) or (N, C, H, W)."""

    def __init__(
        self, images: Array | Tensor, side: int | None = None, kept: Array | None = None
    ) -> None:
        pixels = np.asarray(images)
        if pixels.ndim == 3:
            pixels = pixels[:, None]
        elif pixels.ndim == 4 and pixels.shape[3] in (1, 3):
            pixels = pixels.transpose(0, 3, 1, 2)
        if pixels.dtype != np.uint8 or pixels.ndim != 4 or pixels.shape[1] not in (1, 3):
            raise InputError(
                f"The images are {pixels.dtype} of shape {np.shape(images)}. "
                "Pass uint8 values from 0 to 255, with 1 or 3 channels."
            )
        self.pixels, self.kept = pixels, np.arange(len(pixels)) if kept is None else kept
        _, channels, height, width = pixels.shape
        self.frame = Frame.of([Header(channels == 3, (height, width), None)] * len(self.kept), side)
        self.sizes = np.tile([height, width], (len(self.kept), 1))
        self.digests = [hashlib.sha256(pixels[row].tobytes()).hexdigest() for row in self.kept]

    def read(self, rows: Array) -> Tensor:
        if self.frame.is_native:
            return torch.from_numpy(self.pixels[self.kept[rows]])
        return torch.stack([self.frame.fit(self.originals((row,))[0]) for row in rows])

    def originals(self, rows: tuple[int, ...]) -> list[Tensor]:
        return [torch.from_numpy(self.pixels[self.kept[row]].copy()) for row in rows]


class ImageFiles:
    """The files that a column names. All are found, hashed and sized at the start; to be
    `thorough`, they are decoded too."""

    def __init__(
        self,
        archive: Archive,
        table: Table,
        names: pd.Series,
        side: int | None = None,
        thorough: bool = False,
    ) -> None:
        self.archive, self.table, self.names, self.threads = archive, table, names, 1
        self.digests: list[str] = []
        self.latest: tuple[tuple[int, ...], list[Tensor]] = (), []
        problems = Problems()
        self.files = self._locate(problems)

        def survey(_: int, content: bytes) -> tuple[Header, str]:
            header = read_header(content)
            if thorough:
                decode(content, 3 if header.colour else 1)
            return header, hashlib.sha256(content).hexdigest()

        found = [row for row, file in enumerate(self.files) if file]
        with problems.noted():
            self._choose_threads(self._each(found[:1], survey))
        with problems.noted():
            surveyed = self._each(found, survey)
        problems.stop_if_any()
        self.digests = [digest for _, digest in surveyed]
        self.sizes = np.array([header.size for header, _ in surveyed])
        self.frame = Frame.of([header for header, _ in surveyed], side)

    def read(self, rows: Array) -> Tensor:
        channels, height, width = self.frame.shape
        pixels = torch.empty((len(rows), height, width, channels), dtype=torch.uint8)
        pixels = pixels.permute(0, 3, 1, 2)
        self._each(
            rows, lambda slot, file: pixels[slot].copy_(self.frame.fit(decode(file, channels)))
        )
        return pixels

    def originals(self, rows: tuple[int, ...]) -> list[Tensor]:
        # The latest are kept, since each test asks for the same ones in turn.
        if rows != self.latest[0]:
            self.latest = rows, self._each(rows, lambda _, file: decode(file, self.frame.shape[0]))
        return self.latest[1]

    def _choose_threads(self, sample: list[tuple[Header, str]]) -> None:
        if any(np.prod(header.size) > WORTH_THREADS for header, _ in sample):
            self.threads = torch.get_num_threads()

    def _each(self, rows: Iterable[int], work: Callable[[int, bytes], T]) -> list[T]:
        """Give `work` each file's place and content. Every file that fails is reported."""
        failures: dict[tuple[str, str], list[int]] = defaultdict(list)

        def attempt(slot: int, row: int) -> list[T]:
            try:
                content = self.archive.read(self.files[row])
                if self.digests and hashlib.sha256(content).hexdigest() != self.digests[row]:
                    raise UnusableImage("changed while the job ran", "Run the command again.")
                return [work(slot, content)]
            except UnusableImage as error:
                failures[error.args].append(row)
            except MemoryError:
                raise
            except Exception:  # each decoder and each zip method has errors of its own
                fix = "Replace the file or remove the row."
                failures["is not a readable image", fix].append(row)
            return []

        rows = list(rows)
        with strict_decoders(), ThreadPoolExecutor(self.threads) as pool:
            mapping = pool.map if self.threads > 1 else map
            results = [each for done in mapping(attempt, range(len(rows)), rows) for each in done]
        problems = Problems()
        for (problem, fix), failed in failures.items():
            problems.add(self.table.fault(self.names.iloc[sorted(failed)], problem, fix))
        problems.stop_if_any()
        return results

    def _locate(self, problems: Problems) -> list[str]:
        """Each row's file, or "" where there is not exactly one."""
        matches, place = self.names.map(self.archive.named), self.archive.path
        counts = matches.map(len)
        located = matches.map(lambda files: files[0] if len(files) == 1 else "")
        faults = [
            (
                counts == 0,
                f"is not in {place}",
                "Add the file, correct its name or remove the row.",
            ),
            (counts > 1, f"fits several files in {place}", "Give its folder and extension."),
            (
                located.duplicated(keep=False) & (counts == 1),
                "is listed more than once",
                "Keep one row for each image.",
            ),
        ]
        for rows, problem, fix in faults:
            if rows.any():
                problems.add(self.table.fault(self.names[rows], problem, fix))
        return list(located)


def some_images(archive: Archive, count: int) -> list[Tensor]:
    """A few readable images, whatever the table says."""

    def readable() -> Iterator[tuple[Header, bytes]]:
        for file in archive.images.values():
            with suppress(Exception):
                content = archive.read(file)
                decode(content, 1)
                yield read_header(content), content

    with strict_decoders():
        found = list(islice(readable(), count))
        channels = 3 if any(header.colour for header, _ in found) else 1
        return [decode(content, channels) for _, content in found]
