"""A table and its images, typed, checked and split."""

from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np
import pandas as pd
from torch import Tensor

from auditor.config import Attribute, Config
from auditor.data.encoding import Array, is_discrete, positions
from auditor.data.graph import causal_order
from auditor.data.images import ImageArray, ImageFiles, Images
from auditor.data.levels import discrete_column
from auditor.data.split import given_split, seeded_split
from auditor.data.table import Table
from auditor.errors import InputError
from auditor.files import digest

FEWEST_FITTING_ROWS, FEWEST_AUDITED_ROWS = 50, 10


@dataclass(frozen=True)
class Rows:
    """One side of the split. Its frames keep the table's row numbers as their index."""

    columns: pd.DataFrame  # the attributes and the label; a dtype is a kind
    nodes: list[str]
    subjects: Array  # numbered from 0
    source: Images
    places: Array  # in the source

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def attributes(self) -> pd.DataFrame:
        """The nodes of the causal graph, which leave out a label that is not held."""
        return self.columns[self.nodes]

    @cached_property
    def images(self) -> Tensor:
        """uint8, (N, C, H, W). Decoded on first use."""
        return self.source.read(self.places)

    def content(self) -> list[object]:
        values = {name: positions(column).tolist() for name, column in self.attributes.items()}
        kinds = [
            (len(column.cat.categories), column.cat.ordered) if is_discrete(column) else None
            for _, column in self.attributes.items()
        ]
        images = [self.source.digests[place] for place in self.places]
        return [values, kinds, self.subjects.tolist(), images]


@dataclass(frozen=True)
class Dataset:
    table: Table
    graph: nx.DiGraph
    label: str | None
    fitting: Rows
    audited: Rows
    left_out: dict[str, int]  # rows, by reason

    @cached_property
    def digest(self) -> str:
        """Covers all that a fit or an edit depends on."""
        held = self.label if self.label in self.graph else None
        return digest(
            self.fitting.content(), self.audited.content(), sorted(self.graph.edges), held
        )


def load_dataset(
    config: Config, *, table: pd.DataFrame | None = None, images: Array | Tensor | None = None
) -> Dataset:
    """Read what the config names, or use the table and images given, in the same row order."""
    data, graph = config.data, _graph(config)
    keys = [name for name in (data.image, data.subject, data.split) if name]
    names = list(dict.fromkeys([*([data.label] if data.label else []), *config.nodes]))
    if table is not None:
        cells = Table.of(table)
    elif data.table:
        cells = Table.read(data.table, [*keys, *names])
    else:
        raise InputError("data.table is missing. Name the table's file under [data].")

    kinds = {name: config.attributes.get(name, Attribute()) for name in names}
    discrete = [name for name in names if kinds[name].kind != "continuous"]
    columns = pd.DataFrame(
        {name: cells.text(name) if name in discrete else cells.numbers(name) for name in names}
    )
    identifiers = pd.DataFrame({name: cells.text(name) for name in keys}, columns.index)
    complete, left_out = np.ones(len(columns), bool), {}
    for name, column in [*identifiers.items(), *columns.items()]:
        left_out[f"no value for {name}"] = int((complete & column.isna()).sum())
        complete &= column.notna().to_numpy()
    if not complete.any():
        raise InputError(f"{cells.title} has no row with a value in every column that is used.")
    columns, identifiers = columns[complete].copy(), identifiers[complete]
    # Levels come from the rows that are kept, so that a footer such as "Total" adds none.
    for name in discrete:
        in_graph = name in config.nodes
        columns[name] = discrete_column(cells, columns[name], kinds[name], in_graph=in_graph)

    source: Images
    if images is not None:
        if len(images) != len(complete):
            raise InputError(
                f"There are {len(images)} images for {len(complete)} rows of the table."
            )
        source = ImageArray(np.asarray(images)[complete])
    elif data.images and data.image:
        source = ImageFiles(data.images, cells, identifiers[data.image])
    else:
        raise InputError("[data] needs images, a folder or zip file, and image, a column's name.")

    subjects = pd.factorize(identifiers[data.subject] if data.subject else columns.index)[0]
    if data.split:
        audited = given_split(cells, identifiers[data.split])
    else:
        audited = seeded_split(subjects, config.seed)
    fitting = ~np.isin(subjects, subjects[audited])
    left_out["fitting row of an audited subject"] = int((~fitting & ~audited).sum())
    if fitting.sum() < FEWEST_FITTING_ROWS or audited.sum() < FEWEST_AUDITED_ROWS:
        raise InputError(
            f"{cells.title} gives {fitting.sum()} rows to fit on and {audited.sum()} to audit. "
            f"Add rows or change the split: at least {FEWEST_FITTING_ROWS} and "
            f"{FEWEST_AUDITED_ROWS} are needed."
        )
    for name in config.nodes:
        if columns[name][fitting].nunique() < 2:
            raise InputError(
                f"{cells.title}, column {name!r}: every fitting row has the value "
                f"{columns[name][fitting].iloc[0]!r}. Add rows that differ, or do not use it."
            )

    def side(chosen: Array) -> Rows:
        numbered = pd.factorize(subjects[chosen])[0]
        return Rows(columns[chosen], config.nodes, numbered, source, np.flatnonzero(chosen))

    counts = {reason: count for reason, count in left_out.items() if count}
    return Dataset(cells, graph, data.label, side(fitting), side(audited), counts)


def _graph(config: Config) -> nx.DiGraph:
    graph = nx.DiGraph()
    graph.add_nodes_from(config.nodes)
    for name, attribute in config.attributes.items():
        if name in graph:
            graph.add_edges_from((parent, name) for parent in attribute.parents)
    causal_order(graph)
    return graph
