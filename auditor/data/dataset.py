"""A table and its images, typed, checked and split."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from torch import Tensor

from auditor.config import Config, Prior, Test, spelling
from auditor.data.archive import Archive
from auditor.data.columns import Columns, open_table, read_columns
from auditor.data.encoding import Array
from auditor.data.geometry import read_boxes, read_points
from auditor.data.graph import causal_order
from auditor.data.images import ImageArray, ImageFiles, Images
from auditor.data.levels import codes_in
from auditor.data.questions import default_tests, resolve_prior, resolve_test
from auditor.data.rows import Rows
from auditor.data.split import given_split, seeded_split
from auditor.data.table import Table
from auditor.errors import InputError, Problems, suggestion
from auditor.files import digest

FEWEST_FITTING_ROWS, FEWEST_AUDITED_ROWS = 50, 10


@dataclass(frozen=True)
class Dataset:
    table: Table
    graph: nx.DiGraph
    label: str | None
    fitting: Rows
    audited: Rows
    left_out: dict[str, int]  # rows, by reason
    tests: list[Test]  # with each level spelled as in the table
    priors: list[Prior]

    @cached_property
    def digest(self) -> str:
        """Covers all that a fit or an edit depends on."""
        held = self.label if self.label in self.graph else None
        return digest(
            self.fitting.content(), self.audited.content(), sorted(self.graph.edges), held
        )

    def test_named(self, name: str) -> Test:
        known = {test.name: test for test in self.tests}
        if name not in known:
            raise InputError(f"There is no test named {name!r}. {suggestion(name, known)}")
        return known[name]

    def labels(self, rows: Rows, classes: tuple[object, ...]) -> Array | None:
        """Each row's true class, as an index of the model's outputs."""
        return _labels(self.table, rows.columns[self.label], classes) if self.label else None


def load_dataset(
    config: Config,
    *,
    table: pd.DataFrame | None = None,
    images: Array | Tensor | None = None,
    thorough: bool = False,
    scratch: Path | None = None,
) -> Dataset:
    """Read what the config names, or use the table and images given, in the same row order.

    To be `thorough`, it also decodes every image and compares the labels with the model's classes.
    Images that are too many for memory are decoded into the folder `scratch`.
    """
    data, problems = config.data, Problems()
    cells = open_table(config, table)
    columns = read_columns(config, cells, problems)
    values, keys, tests, priors = columns.values, columns.keys, [], []
    with problems.noted():
        graph = _graph(config)
    for test in config.tests:
        if {*test.acted_on, *test.where} <= {*values}:
            with problems.noted():
                tests.append(resolve_test(test, values))
    for prior in (prior for prior in config.priors if prior.attribute in values):
        with problems.noted():
            priors.append(resolve_prior(prior, values))
    with problems.noted():
        source = _images(config, cells, columns, images, thorough)
        where, points = (values.index, source.sizes), [x for xy in data.landmarks for x in xy]
        boxes = read_boxes(cells, data.box, *where) if data.box else None
        landmarks = read_points(cells, points, *where) if points else None
    for name in config.extras.concept_columns:
        with problems.noted():
            cells.heading(name)
    subjects = pd.factorize(
        keys[data.subject].map(spelling) if data.subject in keys else values.index
    )[0]
    with problems.noted():
        is_given = data.split in keys
        audited = (
            given_split(cells, keys[data.split])
            if is_given
            else seeded_split(subjects, config.seed)
        )
        fitting = ~np.isin(subjects, subjects[audited])
        _refuse_thin_split(cells, values.filter(config.nodes)[fitting], audited.sum())
        if thorough and config.model and data.label in values:
            _labels(cells, values[data.label][audited], config.model.classes)
    problems.stop_if_any()

    places = np.arange(len(values))
    rows = Rows(values, config.nodes, subjects, source, places, scratch, boxes, landmarks)
    left_out = dict(columns.left_out)
    if shared := int((~fitting & ~audited).sum()):
        left_out["fitting row of an audited subject"] = shared
    defaults = default_tests(values[config.nodes][fitting], data.label)
    tests = tests or [resolve_test(test, values) for test in defaults]
    fitted, tested = rows.only(places[fitting]), rows.only(places[audited])
    return Dataset(cells, graph, data.label, fitted, tested, left_out, tests, priors)


def _images(
    config: Config, table: Table, columns: Columns, given: Array | Tensor | None, thorough: bool
) -> Images:
    data, side, count = config.data, config.generator.size, len(columns.complete)
    if given is not None and len(given) != count:
        raise InputError(f"There are {len(given)} images for {count} rows of the table.")
    if given is not None:
        return ImageArray(given, side, np.flatnonzero(columns.complete))
    if not data.images or not data.image:
        raise InputError("[data] needs images, a folder or zip file, and image, a column's name.")
    archive, names = Archive(data.images), table.text(data.image)[columns.complete]
    return ImageFiles(archive, table, names, side, thorough)


def _labels(table: Table, column: pd.Series, classes: tuple[object, ...]) -> Array:
    return np.asarray(codes_in(table, column.astype(str), classes, "model.classes"))


def _refuse_thin_split(table: Table, fitting: pd.DataFrame, audited: int) -> None:
    if len(fitting) < FEWEST_FITTING_ROWS or audited < FEWEST_AUDITED_ROWS:
        raise InputError(
            f"{table.title} gives {len(fitting)} rows to fit on and {audited} to audit. Add rows "
            f"or change the split: at least {FEWEST_FITTING_ROWS} and {FEWEST_AUDITED_ROWS} are "
            "needed."
        )
    constant = [
        f"{table.title}, column {name!r}: every fitting row has the value {column.iloc[0]!r}. "
        "Add rows that differ, or do not use it."
        for name, column in fitting.items()
        if column.nunique() < 2
    ]
    if constant:
        raise InputError(*constant)


def _graph(config: Config) -> nx.DiGraph:
    graph = nx.DiGraph()
    graph.add_nodes_from(config.nodes)
    for name, attribute in config.attributes.items():
        if name in graph:
            graph.add_edges_from((parent, name) for parent in attribute.parents)
    causal_order(graph)
    return graph
