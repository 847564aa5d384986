"""What each column of an unknown table is probably for."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from auditor.config import Attribute, spelling
from auditor.data.archive import Archive
from auditor.data.encoding import is_discrete
from auditor.data.levels import MOST_LEVELS, discrete_column
from auditor.data.split import AUDITED, FITTING
from auditor.data.table import Table
from auditor.errors import InputError, listing

SUBJECT_WORDS = {"subject", "person", "patient", "identity", "lesion", "user", "case", "id"}
LABEL_WORDS = {"label", "target", "class", "diagnosis", "dx", "y", "outcome", "category"}
SENSITIVE_WORDS = {
    *("age", "young", "sex", "gender", "male", "female", "race", "ethnicity", "religion"),
    *("skin", "tone", "fitzpatrick", "disability", "country"),
    *("clinic", "hospital", "site", "source", "dataset", "scanner", "camera", "device"),
}
FEW_NUMBERS = 10  # a numeric column with no more distinct values has levels


@dataclass(frozen=True)
class Guess:
    attribute: Attribute
    values: pd.Series  # typed, and missing where the cell is empty

    @property
    def levels(self) -> list[str]:
        return list(self.values.cat.categories) if is_discrete(self.values) else []


def is_named_like(name: str, words: Iterable[str]) -> bool:
    parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return bool({part.lower() for part in parts} & {*words})


def image_column(table: Table, archive: Archive) -> str:
    """The one that names the most files. Row numbers may do so too, by chance."""
    named = {
        name: [files[0] if len(files := archive.named(x)) == 1 else None for x in cells.head(500)]
        for name, cells in table.cells.items()
        if name
    }
    found = {name: len({*files} - {None}) for name, files in named.items()}
    if not any(found.values()):
        example = next(iter(archive.images), "no image at all")
        raise InputError(
            f"No column of {table.title} names the files in {archive.path}, which holds {example}. "
            "Check --images, and that the table has a header."
        )
    rivals = [name for name in found if found[name] > 0.8 * max(found.values())]
    rivals = [x for x in rivals if table.text(x).dropna().str.isdecimal().mean() < 0.5] or rivals
    if any(named[name] != named[rivals[0]] for name in rivals):
        raise InputError(
            f"The columns {listing(map(repr, rivals))} of {table.title} each name files in "
            f"{archive.path}. Say which holds the images with --image-column."
        )
    return str(rivals[0])


def split_column(table: Table, names: Iterable[str]) -> str | None:
    for name in names:
        sides = {*map(spelling, table.text(name).dropna().unique())}
        if len(sides) > 1 and sides <= AUDITED | FITTING:
            return name
    return None


def subject_column(table: Table, names: Iterable[str]) -> str | None:
    """One that is named like it, with many values, some of which repeat."""
    for name in names:
        cells = table.text(name).dropna()
        is_coarse = len(table.cells) / 50 < cells.nunique() < len(cells) and cells.nunique() > 20
        if is_coarse and is_named_like(name, SUBJECT_WORDS):
            return name
    return None


def guess_kind(table: Table, name: str) -> Guess | None:
    """None where the column is constant, or holds names or free text."""
    cells = table.text(name)
    count = len({*map(spelling, cells.dropna().unique())})
    with suppress(InputError):
        numbers = table.numbers(name)
        is_serial = (numbers.dropna().diff().iloc[1:] == 1).all()
        if numbers.nunique() > FEW_NUMBERS and not is_named_like(name, LABEL_WORDS):
            is_key = is_serial or is_named_like(name, SUBJECT_WORDS)
            return None if is_key else Guess(Attribute(kind="continuous"), numbers)
    if not 2 <= count <= min(MOST_LEVELS, len(cells) / 10):
        return None
    values = discrete_column(table, cells, Attribute(), in_graph=False)
    levels = list(values.cat.categories)
    if len(levels) < 2:
        return None
    if order := _order_of_ranges(levels):
        return Guess(
            Attribute(kind="ordinal", levels=order),
            values.cat.reorder_categories(order, ordered=True),
        )
    return Guess(Attribute(kind="binary" if len(levels) == 2 else "categorical"), values)


def why_unusable(table: Table, name: str) -> str:
    cells = table.text(name).dropna()
    words = cells[pd.to_numeric(cells.str.replace(",", "."), errors="coerce").isna()]
    if 0 < len(words) < len(cells) / 2:
        return f"it holds numbers, but {words.iloc[0]!r} in row {words.index[0]}"
    return f"it has {cells.nunique():,} different values"


def _order_of_ranges(levels: list[str]) -> tuple[str, ...]:
    """Levels such as "3-9", "10-19" and "over 70", in order."""
    numbers = [[float(x) for x in re.findall(r"\d+(?:\.\d+)?", level)] for level in levels]
    if len(levels) < 3 or not all(numbers) or sum(len(x) == 2 for x in numbers) < len(levels) - 2:
        return ()
    is_open_above = [bool(re.search(r"over|more|above|\+|>", each.casefold())) for each in levels]
    ranks = [
        (each[0], above, len(each)) for each, above in zip(numbers, is_open_above, strict=True)
    ]
    return tuple(level for _, level in sorted(zip(ranks, levels, strict=True)))
