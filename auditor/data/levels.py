"""The levels of discrete columns, however they are spelled."""

from collections.abc import Iterable

import pandas as pd

from auditor.config import Attribute, spelling
from auditor.data.table import Table
from auditor.errors import InputError, listing, suggestion

MOST_LEVELS = 100
ANSWERS = dict.fromkeys(["no", "n", "false", "0", "-1"], "no") | dict.fromkeys(
    ["yes", "y", "true", "1"], "yes"
)


def level_named(value: object, levels: Iterable[object]) -> int | None:
    """The index of the level that `value` means. Yes, true and 1 mean the same of two levels."""
    spellings = [spelling(level) for level in levels]
    if spelling(value) in spellings:
        return spellings.index(spelling(value))
    answers = [ANSWERS.get(each) for each in spellings]
    if answers in (["no", "yes"], ["yes", "no"]) and spelling(value) in ANSWERS:
        return answers.index(ANSWERS[spelling(value)])
    return None


def codes_in(table: Table, cells: pd.Series, levels: Iterable[object], key: str) -> pd.Series:
    """Each cell's index among the levels that the config gives under `key`; -1 if it is empty."""
    values = cells.dropna().unique()
    codes = cells.map({value: level_named(value, levels) for value in values})
    unknown = cells[codes.isna() & cells.notna()]
    if len(unknown):
        raise table.fault(unknown, f"is not in {key}", suggestion(unknown.iloc[0], levels))
    zeros, minus_ones = (cells.isin([x for x in values if spelling(x) == y]) for y in ("0", "-1"))
    if {*codes[zeros]} & {*codes[minus_ones]}:
        raise table.fault(
            cells[minus_ones], f"and '0' are not both in {key}", "Empty or correct one."
        )
    return codes.astype(float).fillna(-1).astype(int)


def discrete_column(
    table: Table, cells: pd.Series, attribute: Attribute, *, in_graph: bool
) -> pd.Series:
    name = cells.name
    levels = [str(level) for level in attribute.levels or _levels_found(cells, attribute)]
    if attribute.kind == "binary" and len(levels) > 2:
        counts = cells.value_counts()
        raise table.fault(
            cells[cells == counts.index[-1]],
            f"is one of {len(levels)} values ({listing(levels)}) of a binary attribute",
            'Correct the cell, or use kind = "categorical".',
        )
    if in_graph and len(levels) > MOST_LEVELS:
        way_out = 'use kind = "continuous"' if attribute.kind else "set hold_label = false"
        raise InputError(
            f"{table.title}, column {name!r}: {len(levels)} levels, and the limit is "
            f"{MOST_LEVELS}. Merge rare levels, or {way_out}."
        )
    codes = codes_in(table, cells, levels, f"attributes.{name}.levels")
    ordered = attribute.kind == "ordinal"
    return pd.Series(pd.Categorical.from_codes(codes, levels, ordered), cells.index, name=name)


def _levels_found(cells: pd.Series, attribute: Attribute) -> list[str]:
    """Each level under its commonest spelling, in an order that no spelling changes."""
    found: dict[str, str] = {}
    for value in cells.value_counts().index:
        found.setdefault(spelling(value), value)
    numbers = {"0", "-1"} <= found.keys()
    if found.keys() <= ANSWERS.keys() and attribute.kind in ("binary", None) and not numbers:
        found = {ANSWERS[key]: value for key, value in reversed(found.items())}
    return [key if key.lstrip("-").isdecimal() else found[key] for key in sorted(found, key=_rank)]


def _rank(key: str) -> tuple[float, str]:
    return (int(key), "") if key.removeprefix("-").isdecimal() else (float("inf"), key)
