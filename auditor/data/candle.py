"""CANDLE's layout (Reddy et al., 2022): each image has a JSON file of its factors and its box."""

import json
from pathlib import Path, PurePosixPath

import pandas as pd

from auditor.data.archive import Archive
from auditor.data.decoding import read_header
from auditor.data.table import Table
from auditor.errors import InputError


def read_candle(path: Path, image: str | None) -> Table:
    """A row for each JSON file in a folder or zip file, in the order of their names."""
    archive, rows = Archive(path), dict[int, dict[str, object]]()
    images = {name.with_suffix(""): file for name, file in archive.images.items()}
    folders = {name.parent for name in images}  # elsewhere, a JSON file is none of CANDLE's
    for name in sorted(x for x in archive.files if _is_record(x) and x.parent in folders):
        if not (file := images.get(name.with_suffix(""))):
            raise InputError(f"{path}: {name} has no image of the same name. Add or remove one.")
        try:
            factors = json.loads(archive.read(archive.files[name]))
            (thing,) = factors.pop("objects").values()
            (left, low), (right, high) = thing.pop("bounds")
            height = read_header(archive.read(file)).size[0]
            # CANDLE measures upwards from the bottom.
            box = {"left": left, "top": height - high, "right": right, "bottom": height - low}
        except Exception as error:  # of the JSON, of its shape, or of any image decoder
            raise InputError(
                f'{path}: {name} needs a readable image, and one entry in "objects" with '
                f'"bounds": [[x, y], [x, y]] ({error!r}).'
            ) from error
        rows[len(rows) + 1] = {image or "file": file} | factors | thing | box
    if not rows:
        raise InputError(f"{path} is no table, and holds no JSON files. Check data.table.")
    cells = Table.of(pd.DataFrame(rows.values(), dtype=object)).cells
    return Table(cells.set_axis(list(rows)), str(path))


def _is_record(name: PurePosixPath) -> bool:
    return name.suffix.lower() == ".json" and not name.name.startswith(".")
