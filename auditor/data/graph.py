"""The causal graph of the attributes."""

import networkx as nx

from auditor.errors import InputError


def causal_order(graph: nx.DiGraph) -> list[str]:
    """The nodes with every parent before its children. A cycle is refused by name."""
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [parent for parent, _ in nx.find_cycle(graph)]
        path = " -> ".join([*cycle, cycle[0]])
        raise InputError(f"The attributes form a cycle: {path}. Remove one of these parents.")
    return list(nx.lexicographical_topological_sort(graph))
