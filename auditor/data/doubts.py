"""What is odd about a data set, but no reason to refuse it."""

from collections.abc import Iterator
from difflib import get_close_matches

import pandas as pd

from auditor.data.dataset import Dataset
from auditor.data.encoding import is_discrete
from auditor.data.table import MOST_LISTED
from auditor.errors import listing

STRAY = 3  # rows; a level this rare beside a common look-alike is probably a slip


def doubts_about(dataset: Dataset, names_rows: bool = True) -> Iterator[str]:
    """For a report, none names a row, since a row is a person."""
    if not dataset.label:
        yield (
            "The table has no label, so an edit may also change the true class, and nothing checks "
            "that. Name it as data.label if it is known."
        )
    yield from _identical_images(dataset, names_rows)
    columns = pd.concat([dataset.fitting.columns, dataset.audited.columns])
    for _, column in columns.items():
        if is_discrete(column):
            yield from _stray_levels(column, names_rows)
    for reason, count in dataset.left_out.items():
        yield f"Rows left out ({reason}): {count:,}."


def _identical_images(dataset: Dataset, names_rows: bool) -> Iterator[str]:
    fitting, audited = dataset.fitting.digests, dataset.audited.digests
    both = pd.concat([fitting, audited]).sort_index()
    across = both.isin({*fitting} & {*audited})

    def sets(digests: pd.Series) -> str:
        groups = digests.groupby(digests, sort=False).groups.values()
        named = listing((f"({listing(rows, 4)})" for rows in groups), MOST_LISTED)
        return f"rows {named}" if names_rows else f"{len(digests):,} rows"

    if across.any():
        yield (
            f"Identical images lie on both sides of the split, in {sets(both[across])}. "
            "A model that was trained on the fitting rows has seen these audited images."
        )
    if (repeated := both.duplicated(keep=False) & ~across).any():
        yield (
            f"Identical images have different names, in {sets(both[repeated])}. "
            "The intervals count each set as one subject."
        )


def _stray_levels(column: pd.Series, names_rows: bool) -> Iterator[str]:
    counts = column.value_counts()
    common = {level.casefold(): level for level in counts.index[counts > 10 * STRAY]}
    for level in counts.index[counts.between(1, STRAY)]:
        for near in get_close_matches(level.casefold(), common, 1, 0.8):
            yield (
                f"{column.name} is {level!r} in row {listing(column.index[column == level])} "
                f"alone, and counts as a level of its own. Was {common[near]!r} meant?"
                if names_rows
                else f"A rare level of {column.name} looks misspelt. 'auditor check' names it."
            )
