"""Dependencies in the table that the causal graph leaves out."""

from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
from scipy import stats

from auditor.data.encoding import (
    Array,
    Encoding,
    at_most,
    is_discrete,
    orthonormal,
    residuals,
    span_of,
)
from auditor.results import MissingEdge

NOTABLE = 0.1  # a weaker correlation moves no verdict, however sure it is
FALSE_ALARMS = 0.01  # for the whole graph


def missing_edges(graph: nx.DiGraph, table: pd.DataFrame, subjects: Array) -> list[MissingEdge]:
    """Two nodes without an edge must be independent given the parents of both. Strongest first."""
    # A subject's rows are not independent.
    table = at_most(table[~pd.Series(subjects).duplicated().to_numpy()])
    pairs = [
        pair
        for pair in combinations(table, 2)
        if not graph.to_undirected(as_view=True).has_edge(*pair)
    ]
    columns = {name: _columns(table[name]) for name in table}
    spans: dict[frozenset[str], Array] = {}
    found = []
    for first, second in pairs:
        given = frozenset([*graph.predecessors(first), *graph.predecessors(second)])
        if given not in spans:
            spans[given] = span_of(table, sorted(given))
        left, right = (
            orthonormal(residuals(columns[name], spans[given])) for name in (first, second)
        )
        if not left.size or not right.size:
            continue
        correlation = min(float(np.linalg.norm(left.T @ right, 2)), 1.0)
        # Each product is scaled by its own spread, which holds for rare levels too.
        z_scores = left.T @ right / np.sqrt(left.T**2 @ right**2 + 1e-12)
        chance = 2 * stats.norm.sf(np.abs(z_scores).max()) * z_scores.size * len(pairs)
        if correlation >= NOTABLE and chance < FALSE_ALARMS:
            found.append(MissingEdge(attributes=(first, second), correlation=correlation))
    return sorted(found, key=lambda edge: -edge.correlation)


def _columns(values: pd.Series) -> Array:
    """Levels; or a number and its distance from the middle, which shows a U-shaped link too."""
    encoded = Encoding(values.to_frame()).column(values)
    return encoded if is_discrete(values) else np.hstack([encoded, np.abs(encoded)])
