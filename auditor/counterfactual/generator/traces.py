"""Where each attribute leaves a trace in real images, with all other attributes held equal."""

import numpy as np
import pandas as pd
import torch
from sklearn.preprocessing import SplineTransformer
from torch import Tensor
from torch.nn import functional as F

from auditor.data.encoding import Array, Encoding, is_discrete, orthonormal, residuals, span_of

SIGNIFICANT = 4.8  # a z-score that some thousand cells rarely reach by chance
CELLS = 16


class Design:
    """An additive model of the attributes: a spline for a continuous one, else its levels."""

    def __init__(self, reference: pd.DataFrame) -> None:
        self.encoding = Encoding(reference)
        self.splines = {
            name: SplineTransformer(4, 2, extrapolation="linear", include_bias=False).fit(
                column.to_numpy()[:, None]
            )
            for name, column in reference.items()
            if not is_discrete(column) and column.nunique() > 8
        }
        self.means = {name: self._raw(column).mean(0) for name, column in reference.items()}

    def __call__(self, values: pd.Series) -> Array:
        """One attribute's columns, centred on the reference rows."""
        return np.asarray(self._raw(values) - self.means[values.name])

    def _raw(self, values: pd.Series) -> Array:
        if values.name in self.splines:
            return np.asarray(self.splines[values.name].transform(values.to_numpy()[:, None]))
        return self.encoding.column(values)


class Contrast:
    """The part of one attribute's variation that the other attributes do not account for."""

    def __init__(self, table: pd.DataFrame, name: str, design: Design) -> None:
        self.others = span_of(table, table.columns.drop(name))
        own = residuals(design(table[name]), self.others)
        self.directions = orthonormal(own)
        self.to_coefficients = np.linalg.pinv(self.directions.T @ own)

    def z_scores(self, statistics: Array) -> Array:
        """The largest robust z-score of each column of statistics, over the directions."""
        left = residuals(statistics, self.others)
        # Differences well below one grey level are rounding, however regular they are.
        spread = np.sqrt(self.directions.T**2 @ left**2 + (1 / 255) ** 2)
        return np.asarray(np.abs(self.directions.T @ left / spread).max(0, initial=0))


def local_statistics(images: Tensor, cells: int) -> Tensor:
    """Colour, contrast and edge strength in a grid: (N, C, H, W) -> (N, 2C + 4, rows, columns)."""
    grey = images.mean(1, keepdim=True)
    padded = F.pad(grey, (0, 1, 0, 1), mode="replicate")
    right, below, across = padded[..., :-1, 1:], padded[..., 1:, :-1], padded[..., 1:, 1:]
    edges = [right - grey, below - grey, across - grey, right - below]
    maps = [images, images.square(), *(edge.abs() for edge in edges)]
    grid = [min(cells, side) for side in images.shape[2:]]
    return torch.cat([F.adaptive_avg_pool2d(each, (grid[0], grid[1])) for each in maps], 1)


def footprint(statistics: Tensor, contrast: Contrast) -> Tensor:
    """The cells whose statistics depend on the attribute, and their neighbours, as 0 or 1."""
    z_scores = contrast.z_scores(statistics.flatten(1).numpy()).reshape(statistics.shape[1:])
    found = torch.from_numpy(z_scores.max(0) > SIGNIFICANT).float()
    found = F.max_pool2d(found[None], 3, 1, 1)[0]
    # A faint or wandering trace shows in no single cell, only in all the rest together.
    rest = statistics[:, :, found == 0]
    if rest.numel() and contrast.z_scores(rest.mean(2).numpy()).max() > SIGNIFICANT - 1:
        return torch.ones_like(found)
    return found
