"""Which rows fit the counterfactual model, and which are audited."""

import numpy as np
import pandas as pd

from auditor.config import spelling
from auditor.data.encoding import Array
from auditor.data.table import Table

AUDITED_SHARE = 0.35
AUDITED, FITTING = {"test"}, {"train", "training", "val", "valid", "validation"}


def seeded_split(subjects: Array, seed: int) -> Array:
    """Whether each row is audited. Subjects, numbered from 0, fall on one side whole."""
    order = np.random.default_rng(seed).permutation(subjects.max() + 1)
    return np.asarray(order[subjects] < AUDITED_SHARE * len(order))


def given_split(table: Table, cells: pd.Series) -> Array:
    sides = cells.map(spelling)
    unknown = cells[~sides.isin(AUDITED | FITTING)]
    if len(unknown):
        raise table.fault(unknown, "is not a split", "Use 'train', 'val' or 'test'.")
    return np.asarray(sides.isin(AUDITED))
