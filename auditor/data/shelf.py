"""Images of one shape: in memory while they are few, and else read from a file as needed."""

import math
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from auditor.data.encoding import Array
from auditor.files import writing_to

BYTES_IN_MEMORY = 2**28  # of one stack
BYTES_AT_ONCE = 2**25


class Shelf:
    """Indexed along its first axis, as a tensor is. A memory map would keep what it has read."""

    def __init__(self, file: FileIO, shape: tuple[int, ...], dtype: torch.dtype) -> None:
        """The rows start where the file now stands."""
        self.file, self.start, self.shape, self.dtype = file, file.tell(), torch.Size(shape), dtype
        self.places = np.arange(shape[0])
        weakref.finalize(self, file.close)

    @classmethod
    def open(cls, path: Path) -> "Shelf":
        """A .npy file of uint8."""
        file = FileIO(path)
        np.lib.format.read_magic(file)
        return cls(file, np.lib.format.read_array_header_1_0(file)[0], torch.uint8)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: int | slice | Array | Tensor) -> Tensor:
        places = self.places[rows.numpy() if isinstance(rows, Tensor) else rows]
        found = torch.empty((places.size, *self.shape[1:]), dtype=self.dtype)
        for row, place in zip(found.numpy(), places.flat, strict=True):
            self.file.seek(self.start + int(place) * row.nbytes)
            if self.file.readinto(row) != row.nbytes:
                raise EOFError(f"{self.file.name} was cut short")
        return found.view(*places.shape, *self.shape[1:])


Stack = Tensor | Shelf


def stacked(parts: Iterable[Tensor], count: int, folder: Path | None) -> Stack:
    """The parts' `count` rows. Many go to a file in `folder` that has no name, and so is gone
    when the process ends."""
    stack: Stack | None = None
    done = 0
    for part in parts:
        if stack is None:
            stack = _empty(part, count, folder)
        if isinstance(stack, Tensor):
            stack[done : done + len(part)] = part
        else:
            with writing_to(folder or Path()), open(stack.file.fileno(), "wb", closefd=False) as to:
                to.write(part.contiguous().numpy().data)
        done += len(part)
    assert stack is not None
    return stack


def in_parts(rows: Any, shape: tuple[int, ...]) -> Iterator[Any]:
    """So many rows at a time that their images, of that shape, take little memory."""
    count = max(1, BYTES_AT_ONCE // math.prod(shape))
    return (rows[start : start + count] for start in range(0, len(rows), count))


def pixels_of(stack: Stack) -> int:
    return math.prod(stack.shape[2:])


def _empty(like: Tensor, count: int, folder: Path | None) -> Stack:
    shape = (count, *like.shape[1:])
    if not folder or count * like[0].nbytes <= BYTES_IN_MEMORY:
        return like.new_empty(shape)
    with writing_to(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return Shelf(tempfile.TemporaryFile(buffering=0, dir=folder), shape, like.dtype)
