"""The table, as people save it: cells of text, indexed by the row that they would see."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.config import spelling
from auditor.errors import InputError, listing, suggestion

SEPARATORS = ",;\t|"
HEADER_WITHIN = 50  # rows
NO_NUMBER = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
GROUPED = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"  # a thousand and more, or one and a bit


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame
    title: str  # for messages
    separator: str = ","

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Table":
        cells = frame.astype(object).where(frame.notna(), "").map(lambda cell: str(cell).strip())
        return cls(cells.rename(columns=str).reset_index(drop=True), "The table")

    @classmethod
    def read(cls, path: Path, expected: Sequence[str]) -> "Table":
        """The header is the first row, under any separator, with most of the expected columns."""
        try:
            text = path.read_text(encoding="utf-8-sig")
        except OSError as error:
            raise InputError(
                f"{path} cannot be read: {error.strerror}. Check data.table."
            ) from error
        except UnicodeError as error:
            raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
        wanted = {*map(spelling, expected)}
        # Line by line, so that a stray quote further down cannot hide the header.
        starts = {
            (separator, number): (len(wanted & {*map(spelling, row)}), -number, len(row))
            for number, line in enumerate(islice(io.StringIO(text), HEADER_WITHIN), 1)
            for separator in SEPARATORS
            for row in [line.replace('"', "").split(separator)]
        }
        if not starts:
            raise InputError(f"{path} is empty. It needs a header, and a row for each image.")
        separator, start = max(starts, key=starts.__getitem__)
        header, *body = _rows(path, text, separator, start)
        rows = {}
        for number, row in enumerate(body, start + 1):
            if any(row[len(header) :]):
                raise InputError(
                    f"{path}, row {number}: {len(row)} cells under {len(header)} headings. "
                    f"Put quotes around values that hold {separator!r}."
                )
            if any(row) and row != header:
                rows[number] = (row + [""] * len(header))[: len(header)]
        return cls(pd.DataFrame(rows.values(), list(rows), header, object), str(path), separator)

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
        numbers = cells.map(_number).astype(float)
        if not np.isfinite(numbers).all():
            fix = "Correct it, empty the cell, or make the attribute categorical."
            raise self.fault(cells[~np.isfinite(numbers)], "is not a number", fix)
        return numbers.reindex(self.cells.index)

    def fault(self, cells: pd.Series, problem: str, fix: str) -> InputError:
        """An error about the first of the cells, which also names the rows of the others."""
        others = f" (so too in rows {listing(cells.index[1:], 5)})" if len(cells) > 1 else ""
        place = f"{self.title}, row {cells.index[0]}, column {cells.name!r}"
        return InputError(f"{place}: {cells.iloc[0]!r} {problem}{others}. {fix}")


def _rows(path: Path, text: str, separator: str, start: int) -> Iterator[list[str]]:
    lines = islice(io.StringIO(text), start - 1, None)
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            yield [cell.strip() for cell in row]
            start += 1
    except csv.Error as error:
        problem = f"{path}, row {start}: a quoted cell does not end where it should ({error})"
        raise InputError(f"{problem}. Close or remove the quote.") from error


def _number(text: str) -> float:
    text = text.replace(",", ".").replace("−", "-")
    return float(text) if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text) else np.nan
