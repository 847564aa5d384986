"""One side of the split: its attributes, and its images in the frame and as they came."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csgraph
from torch import Tensor

from auditor.data.encoding import Array, is_discrete, positions
from auditor.data.images import Images, Pictures
from auditor.data.shelf import BYTES_AT_ONCE, Stack, in_parts, stacked
from auditor.errors import Problems

ROWS_AT_ONCE = 512  # so that there are parts to share out


@dataclass(frozen=True)
class Rows:
    """Its frames keep the table's row numbers as their index."""

    columns: pd.DataFrame  # the attributes and the label; a dtype is a kind
    nodes: list[str]
    subjects: Array  # numbered from 0
    source: Images
    places: Array  # in the source
    scratch: Path | None = None  # a folder for images that are too many for memory
    boxes: Array | None = None  # (N, 2, 2), as shares of each image; NaN where there is none
    landmarks: Array | None = None  # (N, points, 2), likewise

    def __len__(self) -> int:
        return len(self.places)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.source.frame.shape

    @cached_property
    def attributes(self) -> pd.DataFrame:
        """The nodes of the causal graph, which leave out a label that is not held."""
        return self.columns[self.nodes]

    @cached_property
    def images(self) -> Stack:
        """uint8 in the frame, (N, C, H, W). Decoded on first use."""

        def parts() -> Iterator[Tensor]:
            problems = Problems()
            for places in in_parts(self.places, self.shape):
                with problems.noted():
                    yield self.source.read(places)
            problems.stop_if_any()

        return stacked(parts(), len(self), self.scratch)

    @cached_property
    def digests(self) -> pd.Series:
        return pd.Series([self.source.digests[place] for place in self.places], self.columns.index)

    @cached_property
    def clusters(self) -> Array:
        """Numbers from 0 for rows that are no independent evidence: one subject, or one image."""
        pictures = self.subjects.max() + 1 + pd.factorize(self.digests)[0]
        count = pictures.max() + 1
        links = coo_array((np.ones(len(self)), (self.subjects, pictures)), (count, count))
        parts = csgraph.connected_components(links, directed=False)[1]
        return np.asarray(pd.factorize(parts[self.subjects])[0])

    def only(self, rows: Array) -> "Rows":
        subjects = pd.factorize(self.subjects[rows])[0]
        boxes, landmarks = (x if x is None else x[rows] for x in (self.boxes, self.landmarks))
        columns, places = self.columns.iloc[rows], self.places[rows]
        return Rows(
            columns, self.nodes, subjects, self.source, places, self.scratch, boxes, landmarks
        )

    def sample(self, count: int, seed: int = 0) -> Array:
        """So many rows at random, in order."""
        return np.sort(np.random.default_rng(seed).permutation(len(self))[:count])

    def originals(self, rows: Array | None = None) -> list["Originals"]:
        """The rows' images, a few at a time, since each may be large."""
        rows = np.arange(len(self)) if rows is None else rows
        fitting = BYTES_AT_ONCE // (self.shape[0] * self.source.frame.most_pixels)
        count = min(max(1, fitting), ROWS_AT_ONCE)
        return [
            Originals(self, rows[start : start + count]) for start in range(0, len(rows), count)
        ]

    def some_images(self, count: int) -> list[Tensor]:
        """A sample, as the classifier meets them."""
        return self.source.originals(tuple(self.places[self.sample(count)]))

    def content(self) -> list[object]:
        values = {name: positions(column).tolist() for name, column in self.attributes.items()}
        kinds = [
            (len(column.cat.categories), column.cat.ordered) if is_discrete(column) else None
            for _, column in self.attributes.items()
        ]
        frame = [] if self.source.frame.is_native else [self.shape, self.source.frame.gain]
        return [values, kinds, self.subjects.tolist(), self.digests.tolist(), *frame]


@dataclass(frozen=True)
class Originals:
    """Some rows' images as the classifier meets them: at their own size and depth."""

    side: Rows
    rows: Array

    @property
    def images(self) -> Pictures:
        source = self.side.source
        if source.frame.is_native:
            return self.side.images[self.rows]
        return source.originals(tuple(self.side.places[self.rows]))

    def edited(self, places: Array, framed: Tensor) -> Pictures:
        """The images at those places among these, with the edits made to their framed copies."""
        frame = self.side.source.frame
        if frame.is_native:
            return framed
        images = self.images
        return [
            frame.carry(images[place], self.side.images[self.rows[place]], edit)
            for place, edit in zip(places, framed, strict=True)
        ]
