"""Attribute tables as numbers.

A column's dtype is its kind: floats are continuous, an ordered categorical is ordinal, and any
other categorical is binary or categorical.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

Array = NDArray[Any]
ENOUGH_ROWS = 50_000  # to fit a smooth function of the attributes


def is_discrete(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def is_ordered(column: pd.Series) -> bool:
    return not is_discrete(column) or bool(column.cat.ordered)


def positions(column: pd.Series) -> Array:
    """Each value as a number: itself, or the index of its level."""
    return np.asarray(column.cat.codes if is_discrete(column) else column)


def at_most(table: pd.DataFrame) -> pd.DataFrame:
    """The table, or a seeded sample of a very long one."""
    return table.sample(ENOUGH_ROWS, random_state=0) if len(table) > ENOUGH_ROWS else table


def with_rows(array: Array, rows: Array, values: Array) -> Array:
    """A copy with those rows replaced."""
    copy = array.copy()
    copy[rows] = values
    return copy


class Encoding:
    """Columns of about unit scale: standardised numbers, steps for ordered levels, or one-hot."""

    def __init__(self, reference: pd.DataFrame) -> None:
        self.reference = reference
        self.names = list(reference)
        widths = [self.column(reference[name].head(1)).shape[1] for name in self.names]
        self.owners = np.repeat(np.array(self.names, dtype=object), widths)
        """The attribute that each encoded column belongs to."""

    def __call__(self, table: pd.DataFrame) -> Array:
        return np.hstack([np.empty((len(table), 0)), *(self.column(table[n]) for n in self.names)])

    def in_units(self, table: pd.DataFrame) -> Array:
        """The same columns, from 0 to 1 over the reference rows."""
        return np.asarray((self(table) - self._range[0]) / self._range[1])

    @cached_property
    def _range(self) -> tuple[Array, Array]:
        encoded = self(self.reference)
        return encoded.min(0), np.where(np.ptp(encoded, axis=0) > 0, np.ptp(encoded, axis=0), 1)

    def column(self, values: pd.Series) -> Array:
        numbers = positions(values)[:, None]
        if not is_discrete(values):
            seen = self.reference[values.name]
            return np.asarray((numbers - seen.mean()) / (seen.std(ddof=0) or 1))
        count = len(values.cat.categories)
        if count == 2 or is_ordered(values):
            steps = np.where(numbers > np.arange(max(count - 1, 1)), 1.0, -1.0)
            return np.asarray(steps / max(count - 1, 1) ** 0.25)
        return np.asarray(2.0 * ((numbers == np.arange(count)) - 1 / count))


class SmoothBasis:
    """Features in which a linear model is any smooth function of the attributes.

    They are the encoded columns and a Nyström approximation of a Gaussian kernel, scaled so that
    a ridge penalty prefers a linear, additive fit and bends only as far as the data ask.
    """

    def __init__(self, reference: pd.DataFrame, landmarks: int = 200) -> None:
        self.encoding = Encoding(reference)
        distinct = np.unique(self.encoding(reference), axis=0)
        self.landmarks = np.random.default_rng(0).permutation(distinct)[:landmarks]
        values, vectors = np.linalg.eigh(self._kernel(self.landmarks))
        kept = values > 1e-6 * values.max()
        self.rotation = vectors[:, kept] / np.sqrt(values[kept])

    def __call__(self, table: pd.DataFrame) -> Array:
        linear = self.encoding(table)
        return np.hstack([3 * linear, self._kernel(linear) @ self.rotation])

    def _kernel(self, points: Array) -> Array:
        distances = cdist(points, self.landmarks, "sqeuclidean")
        return np.asarray(np.exp(-distances / (1 + len(self.encoding.names))))


def span_of(table: pd.DataFrame, names: Iterable[str]) -> Array:
    """Orthonormal columns that span the smooth functions of the named attributes."""
    features = SmoothBasis(table[list(names)], landmarks=min(100, 1 + len(table) // 20))(table)
    return orthonormal(np.hstack([np.ones((len(table), 1)), features]))


def orthonormal(columns: Array) -> Array:
    """An orthonormal basis of the columns' span; the columns have entries of about unit size."""
    vectors, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(vectors[:, lengths > 1e-4 * np.sqrt(len(columns))])


def residuals(values: Array, span: Array) -> Array:
    """What is left of the values after least squares on the orthonormal columns."""
    return np.asarray(values - span @ (span.T @ values))
