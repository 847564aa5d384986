"""What concepts can be taught: the attributes, and other columns of the table that could be."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from auditor.config import Config, spelling
from auditor.data.dataset import Dataset
from auditor.data.encoding import is_discrete
from auditor.data.levels import ANSWERS
from auditor.data.table import as_number

MOST_TAUGHT, MOST_LEVELS = 64, 10
FEWEST_SUBJECTS = 20  # for a level to be learnt, and to name nobody


def concept_labels(dataset: Dataset, config: Config) -> pd.DataFrame:
    """By row of the table, from 0 to 1 or NaN. Each heading is a column's name and a title."""
    table, data, fitting = dataset.table, config.data, dataset.fitting
    known = pd.concat([fitting.attributes, dataset.audited.attributes])
    used = [data.image, data.label, data.subject, data.split, *known, *(data.box or ())]
    used += [name for point in data.landmarks for name in point]
    columns = {name: known[name] for name in known if name != data.label}
    for name in table.cells.columns[~table.cells.columns.duplicated(keep=False)]:
        if name and spelling(name) not in {*map(spelling, filter(None, used))}:
            columns[name] = _typed(table.text(name)[known.index])
    subjects = pd.Series(fitting.subjects, fitting.columns.index)
    found = [((x, title), y) for x in columns for title, y in _targets(columns[x], subjects)]
    return pd.DataFrame(dict(found[:MOST_TAUGHT]), known.index)


def _typed(cells: pd.Series) -> pd.Series:
    distinct = cells.dropna().unique()
    if len(distinct) <= MOST_LEVELS:
        levels = {each: spelling(each) for each in distinct}
        if len({*levels.values()}) == 2:
            levels = {each: ANSWERS.get(level, level) for each, level in levels.items()}
        return cells.map(levels).astype("category")
    numbers = cells.map(as_number, na_action="ignore").astype(float)
    is_id = len(distinct) == len(cells) and (numbers % 1 == 0).all()
    return numbers if numbers.notna().mean() > 0.5 and not is_id else numbers * np.nan


def _targets(column: pd.Series, subjects: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    seen = column[subjects.index]
    if is_discrete(column):
        counts = subjects.groupby(seen, observed=True).nunique()
        levels = counts.index[counts >= FEWEST_SUBJECTS]
        for level in levels[1:] if len(levels) <= 2 else levels:
            yield f"{column.name}: {level}", (column == level).astype(float).where(column.notna())
    elif (low := seen.quantile(0.02)) < (high := seen.quantile(0.98)):
        yield str(column.name), ((column - low) / (high - low)).clip(0, 1)
