"""Boxes and landmarks from the table, as shares of each image's width and height."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from auditor.data.encoding import Array
from auditor.data.table import Table
from auditor.errors import InputError

OVERHANG = 0.5  # of the image; a point further outside it is in other units


def read_points(table: Table, names: Sequence[str], rows: pd.Index, sizes: Array) -> Array:
    """(rows, points, 2), from columns of x, y, x, y and so on. A row that lacks one is all NaN.

    They are in pixels from the top left, or shares already if none is above 1.5.
    """
    numbers = np.column_stack([table.numbers(name)[rows] for name in names])
    numbers[np.isnan(numbers).any(1)] = np.nan
    if np.isnan(numbers).all():
        raise InputError(f"{table.title} has no row with all of {', '.join(names)}.")
    points = numbers.reshape(len(rows), -1, 2)
    if np.nanmax(points) > 1 + OVERHANG:
        points = points / sizes[:, None, ::-1]
    outside = np.abs(points - 0.5).reshape(len(rows), -1) > 0.5 + OVERHANG
    for name, is_outside in zip(names, outside.T, strict=True):
        if is_outside.any():
            fix = "Give pixels of the image as it is now, from its top left."
            raise table.fault(table.text(name)[rows[is_outside]], "is far outside the image", fix)
    return points


def read_boxes(table: Table, names: Sequence[str], rows: pd.Index, sizes: Array) -> Array:
    """(rows, 2, 2): the top left and the bottom right corner."""
    corners = read_points(table, names, rows, sizes)
    for name, is_reversed in zip(names[2:], (corners[:, 1] < corners[:, 0]).T, strict=True):
        if is_reversed.any():
            fix = "data.box names left, top, right and bottom, not a width and a height."
            raise table.fault(table.text(name)[rows[is_reversed]], "is before its box starts", fix)
    return corners
