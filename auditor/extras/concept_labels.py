"""What concepts can be taught: the attributes, and the other columns that the config names."""

from collections.abc import Iterator

import pandas as pd

from auditor.config import Attribute, Config
from auditor.data.dataset import Dataset
from auditor.data.encoding import is_discrete
from auditor.data.levels import discrete_column
from auditor.data.table import Table

MOST_LEVELS = 20  # a column with more values holds numbers
FEWEST_IN_A_LEVEL = 20  # subjects, for it to be learnt, and to name nobody


def concept_labels(dataset: Dataset, config: Config) -> pd.DataFrame:
    """By row of the table, from 0 to 1 or NaN. Each heading is a column's name and a title."""
    fitting = dataset.fitting
    known = pd.concat([fitting.attributes, dataset.audited.attributes])
    others = {x: _typed(dataset.table, x)[known.index] for x in config.extras.concept_columns}
    columns = others | {name: known[name] for name in known if name != dataset.label}
    subjects = pd.Series(fitting.subjects, fitting.columns.index)
    found = {(x, title): y for x in columns for title, y in _targets(columns[x], subjects)}
    return pd.DataFrame(found, known.index)


def _typed(table: Table, name: str) -> pd.Series:
    cells = table.text(name)
    if cells.nunique() > MOST_LEVELS:
        return table.numbers(name)
    kind = Attribute(kind="binary" if cells.nunique() <= 2 else "categorical")
    return discrete_column(table, cells, kind, in_graph=False)


def _targets(column: pd.Series, subjects: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    seen = column[subjects.index]
    if is_discrete(column):
        counts = subjects.groupby(seen, observed=True).nunique()
        levels = counts.index[counts >= FEWEST_IN_A_LEVEL]
        for level in levels[1:] if len(levels) <= 2 else levels:
            yield f"{column.name}: {level}", (column == level).astype(float).where(column.notna())
    elif (low := seen.quantile(0.02)) < (high := seen.quantile(0.98)):
        yield str(column.name), ((column - low) / (high - low)).clip(0, 1)
