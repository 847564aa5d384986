"""The file formats of a table, each read into cells of text under their headings."""

import csv
import io
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from auditor.config import spelling
from auditor.data.candle import read_candle
from auditor.data.table import Table
from auditor.errors import InputError, listing, suggestion

SEPARATORS = ",;\t|"
HEADER_WITHIN = 50  # rows
MOST_ROWS, MOST_BYTES = 1_000_000, 2**30
Start = tuple[str, int]  # a separator or a sheet, and a row


def read_table(
    path: Path, expected: Sequence[str] = (), *, sheet: str | None = None, image: str | None = None
) -> Table:
    """`expected` headings tell the header from a title above it. `image` names the column of file
    names, where the layout leaves it without a heading."""
    try:
        if path.is_dir() or path.suffix.lower() == ".zip":
            return read_candle(path, image)
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over the limit of 1 GiB. Keep fewer rows or columns.")
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _workbook(path, expected, sheet)
        if path.suffix.lower() in (".parquet", ".pq"):
            return _parquet(path)
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        problem = f"{path} cannot be read: {error.strerror or error}"
        raise InputError(f"{problem}. Check data.table.") from error
    except UnicodeError as error:
        fix = "Save it as 'CSV UTF-8', .xlsx or .parquet."
        raise InputError(f"{path} is not UTF-8 text. {fix}") from error
    refuse_too_many_rows(str(path), text.rstrip().count("\n"))
    lines = list(islice(io.StringIO(text), HEADER_WITHIN))
    if not text.strip():
        raise InputError(f"{path} is empty. It needs a header, and a row for each image.")
    if _is_attribute_list(lines):
        _, header, *body = (line.split() for line in text.split("\n"))
        return _under([image or "file", *header], body, 2, str(path))
    # From each line anew, so that a stray quote in a title cannot hide the header.
    starts = {
        (separator, number): _first_row(lines[number - 1 :], separator)
        for number in range(1, len(lines) + 1)
        for separator in SEPARATORS
    }
    (separator, start), *_ = _headers(starts, expected)
    header, *body = _delimited(path, text, separator, start)
    return _under(header, body, start, str(path), separator)


def refuse_too_many_rows(title: str, count: int) -> None:
    if count > MOST_ROWS:
        raise InputError(
            f"{title} has {count:,} rows, and the limit is {MOST_ROWS:,}. Audit a random sample."
        )


def _headers(starts: dict[Start, list[str]], expected: Sequence[str]) -> list[Start]:
    """The rows with most of the expected headings, first to last. Without any, those that are
    of the usual width and mostly filled, which a title is not."""
    wanted = {*map(spelling, expected)}
    found = {start: len(wanted & {*map(spelling, row)}) for start, row in starts.items()}
    if most := max(found.values()):
        fitting = [start for start in starts if found[start] == most]
    else:
        widths = Counter((key, len(row)) for (key, _), row in starts.items() if len(row) > 1)
        usual = max(widths, key=lambda each: (widths[each], each[1]), default=None)
        filled = {
            start: sum(bool(cell.strip()) for cell in row)
            for start, row in starts.items()
            if (start[0], len(row)) == usual
        }
        fitting = [start for start in filled if 2 * filled[start] > max(filled.values())]
    return sorted(fitting or starts, key=lambda start: (start[1], -len(starts[start])))


def _first_row(lines: list[str], separator: str) -> list[str]:
    try:
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _is_attribute_list(lines: list[str]) -> bool:
    """CelebA's layout: a count, then headings for all columns but the first, between spaces."""
    if len(lines) < 3 or not lines[0].strip().isdecimal() or {*lines[1]} & {*",;|"}:
        return False
    return len(lines[2].split()) == len(lines[1].split()) + 1


def _delimited(path: Path, text: str, separator: str, start: int) -> Iterator[list[str]]:
    lines = islice(io.StringIO(text), start - 1, None)
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            yield [cell.strip() for cell in row]
            start += 1
    except csv.Error as error:
        problem = f"{path}, row {start}: a quoted cell does not end where it should ({error})"
        raise InputError(f"{problem}. Close or remove the quote.") from error


def _workbook(path: Path, expected: Sequence[str], sheet: str | None) -> Table:
    try:
        frames = pd.read_excel(
            path, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl"
        )
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} is no readable workbook. Save it again as .xlsx.") from error
    refuse_too_many_rows(str(path), max(map(len, frames.values())) - 1)
    sheets = {name: Table.of(each).cells.to_numpy().tolist() for name, each in frames.items()}
    if sheet is not None and sheet not in sheets:
        raise InputError(f"{path} has no sheet {sheet!r}. {suggestion(sheet, sheets)}")
    starts = {
        (name, number): row
        for name in ([sheet] if sheet is not None else sheets)
        for number, row in enumerate(sheets[name][:HEADER_WITHIN], 1)
    }
    if not starts:
        raise InputError(f"{path} is empty. It needs a header, and a row for each image.")
    headers = _headers(starts, expected)
    (name, start), rivals = headers[0], {name for name, _ in headers}
    if len(rivals) > 1 and expected:
        raise InputError(
            f"{path} has these columns on several sheets: {listing(sorted(rivals))}. "
            "Name one as data.sheet."
        )
    header, *body = sheets[name][start - 1 :]
    return _under(header, body, start, str(path), sheet=name if len(sheets) > 1 else None)


def _parquet(path: Path) -> Table:
    from pyarrow import ArrowException, parquet

    try:
        refuse_too_many_rows(str(path), parquet.read_metadata(path).num_rows)
        frame = pd.read_parquet(path, dtype_backend="numpy_nullable")
    except ArrowException as error:
        raise InputError(f"{path} is no readable Parquet file: {error}") from error
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    # As text first, or 0.1 in single precision would become 0.10000000149.
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("Float32"), "string"))
    return Table(Table.of(frame).cells.rename(index=lambda row: row + 1), str(path))


def _under(
    header: list[str],
    body: Iterable[list[str]],
    start: int,
    title: str,
    separator: str = ",",
    sheet: str | None = None,
) -> Table:
    """The rows that follow a header in row `start`, without empty rows or repeated headers."""
    rows = {}
    for number, row in enumerate(body, start + 1):
        if any(row[len(header) :]):
            raise InputError(
                f"{title}, row {number}: {len(row)} cells under {len(header)} headings. "
                "Put quotes around values that hold the separator."
            )
        if any(row) and row != header:
            rows[number] = (row + [""] * len(header))[: len(header)]
    return Table(pd.DataFrame(rows.values(), list(rows), header, object), title, separator, sheet)
