"""The columns that a config names, typed, on the rows that have a value in all of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.config import Attribute, Config
from auditor.data.encoding import Array
from auditor.data.levels import discrete_column
from auditor.data.sheets import read_table, refuse_too_many_rows
from auditor.data.table import Table
from auditor.errors import InputError, Problems


@dataclass(frozen=True)
class Columns:
    values: pd.DataFrame  # the attributes and the label; a dtype is a kind
    keys: pd.DataFrame  # image, subject and split, as text
    complete: Array  # by row of the table
    left_out: dict[str, int]  # rows, by reason


def open_table(config: Config, frame: pd.DataFrame | None) -> Table:
    data = config.data
    if frame is not None:
        refuse_too_many_rows("The table", len(frame))
        return Table.of(frame)
    if not data.table:
        raise InputError("data.table is missing. Name the table's file under [data].")
    expected = [*_keys(config), *_names(config)]
    return read_table(data.table, expected, sheet=data.sheet, image=data.image)


def read_columns(config: Config, table: Table, problems: Problems) -> Columns:
    """A column that cannot be read is noted as a problem, and left out."""
    kinds = {name: config.attributes.get(name, Attribute()) for name in _names(config)}
    keys, values = pd.DataFrame(index=table.cells.index), pd.DataFrame(index=table.cells.index)
    for name in _keys(config):
        with problems.noted():
            keys[name] = table.text(name)
    for name, attribute in kinds.items():
        with problems.noted():
            values[name] = (table.numbers if attribute.kind == "continuous" else table.text)(name)

    complete, left_out = np.ones(len(values), bool), {}
    for name, column in [*keys.items(), *values.items()]:
        if empty := int((complete & column.isna()).sum()):
            left_out[f"no value for {name}"] = empty
        complete &= column.notna().to_numpy()
    if not complete.any():
        problem = f"{table.title} has no row with a value in every column that is used."
        raise InputError(*problems.found, problem)

    # Levels come from the rows that are kept, so that a footer such as "Total" adds none.
    typed = pd.DataFrame(index=values.index[complete])
    for name, column in values[complete].items():
        with problems.noted():
            if kinds[name].kind != "continuous":
                column = discrete_column(table, column, kinds[name], in_graph=name in config.nodes)
            typed[name] = column
    return Columns(typed, keys[complete], complete, left_out)


def _keys(config: Config) -> list[str]:
    return [name for name in (config.data.image, config.data.subject, config.data.split) if name]


def _names(config: Config) -> list[str]:
    return list(dict.fromkeys([*filter(None, [config.data.label]), *config.nodes]))
