"""The table, as people save it: cells of text, indexed by the row that they would see."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.config import spelling
from auditor.errors import InputError, listing, suggestion

MOST_LISTED = 50  # rows in one message
NO_NUMBER = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
GROUPED = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"  # a thousand and more, or one and a bit


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame
    title: str  # for messages
    separator: str = ","
    sheet: str | None = None  # where a workbook has several

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Table":
        cells = frame.astype(object).where(frame.notna(), "").map(lambda cell: str(cell).strip())
        return cls(cells.rename(columns=str).reset_index(drop=True), "The table")

    def heading(self, name: str) -> str:
        """The column's name as the table spells it."""
        found = [each for each in self.cells if each == name]
        found = found or [each for each in self.cells if spelling(each) == spelling(name)]
        if not found:
            raise InputError(f"{self.title} has no column {name!r}. {suggestion(name, self.cells)}")
        if len(found) > 1:
            raise InputError(f"{self.title} has {len(found)} columns named {name!r}. Keep one.")
        return str(found[0])

    def text(self, name: str) -> pd.Series:
        """A column, with empty cells missing. Words such as NA and None are ordinary values."""
        cells = self.cells[self.heading(name)].rename(name)
        return cells.mask(cells == "")

    def numbers(self, name: str) -> pd.Series:
        cells = self.text(name)
        cells = cells[~cells.fillna("").str.casefold().isin(NO_NUMBER)]
        commas = cells[cells.str.contains(",", regex=False)]
        # Where the comma separates cells, a point is decimal. Elsewhere either may group digits.
        marked = commas if self.separator != ";" else cells[cells.str.contains("[.,]")]
        undecided = marked.str.fullmatch(GROUPED).all() and (
            len(commas) or len(marked) < 0.5 * len(cells)
        )
        if len(marked) and (undecided or (len(commas) and cells.str.contains(r"\.").any())):
            fix = "Write numbers with one decimal mark and no thousands separator."
            raise self.fault(marked, "can be read as two different numbers", fix)
        numbers = cells.map(as_number).astype(float)
        if not np.isfinite(numbers).all():
            fix = "Correct it, empty the cell, or make the attribute categorical."
            raise self.fault(cells[~np.isfinite(numbers)], "is not a number", fix)
        return numbers.reindex(self.cells.index)

    def fault(self, cells: pd.Series, problem: str, fix: str) -> InputError:
        """An error about the first of the cells, which also names the rows of the others."""
        rows = listing((f"{row} ({cell!r})" for row, cell in cells.iloc[1:].items()), MOST_LISTED)
        others = f", and so too in row{'s' * (len(cells) > 2)} {rows}" if rows else ""
        place = f"{self.title}, row {cells.index[0]}, column {cells.name!r}"
        return InputError(f"{place}: {cells.iloc[0]!r} {problem}{others}. {fix}")


def as_number(text: str) -> float:
    text = text.replace(",", ".").replace("−", "-")
    return float(text) if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text) else np.nan
