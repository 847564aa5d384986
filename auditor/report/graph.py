"""The causal graph in columns from cause to effect, with arrows that pass between the boxes."""

import textwrap
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from auditor.results import Node

WIDTH, GAP, LINE, LANE = 132, 54, 14, 9
LETTERS, MOST_LINES = 17, 3  # in a box; the table beside the drawing has each name in full
Stop = str | tuple[str, int]  # a box, or where a parent's arrows cross a column


@dataclass(frozen=True)
class Box:
    node: Node
    x: float
    y: float
    height: float
    lines: list[str]


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    boxes: list[Box]
    arrows: list[str]  # SVG paths
    tips: list[tuple[float, float]]
    alone: list[Node]  # with no arrow


def draw(nodes: Sequence[Node]) -> Drawing:
    """`nodes` have every parent before its children."""
    causes = {parent for node in nodes for parent in node.parents}
    linked = {node.name: node for node in nodes if node.parents or node.name in causes}
    depth: dict[str, int] = {}
    for name, node in linked.items():
        depth[name] = max((depth[parent] + 1 for parent in node.parents), default=0)
    routes: list[list[Stop]] = [
        [parent, *((parent, column) for column in range(depth[parent] + 1, depth[name])), name]
        for name, node in linked.items()
        for parent in node.parents
    ]
    before: dict[Stop, set[Stop]] = defaultdict(set)
    columns: dict[int, dict[Stop, None]] = defaultdict(dict)
    for route in routes:
        for place, stop in enumerate(route, depth[str(route[0])]):
            columns[place][stop] = None
        for start, end in pairwise(route):
            before[end].add(start)

    lines = {name: _lines(name) for name in linked}
    size: dict[Stop, float] = defaultdict(
        lambda: LANE, {x: LINE * len(lines[x]) + 24 for x in lines}
    )
    height = max((sum(size[stop] for stop in stops) for stops in columns.values()), default=0)
    xs: dict[Stop, float] = {}
    ys: dict[Stop, float] = {}
    for place, stops in sorted(columns.items()):
        # Each near the middle of its parents, which uncrosses most arrows.
        order = sorted(stops, key=lambda x: sum(ys[y] for y in before[x]) / max(len(before[x]), 1))
        top = (height - sum(size[stop] for stop in stops)) / 2
        for stop in order:
            xs[stop], ys[stop] = 1 + place * (WIDTH + GAP), top + size[stop] / 2
            top += size[stop]

    def arrow(start: Stop, end: Stop) -> str:
        left, bend = xs[start] + WIDTH, xs[start] + WIDTH + GAP / 2
        onward = WIDTH if isinstance(end, tuple) else 0
        curve = f"C{bend} {ys[start]} {bend - 8} {ys[end]} {xs[end] - 8} {ys[end]}"
        return f"M{left} {ys[start]}{curve}h{8 + onward}"

    boxes = [
        Box(node, xs[name], ys[name] - size[name] / 2 + 6, size[name] - 12, lines[name])
        for name, node in linked.items()
    ]
    return Drawing(
        width=max(len(columns) * (WIDTH + GAP) - GAP + 2, 0),
        height=height,
        boxes=boxes,
        arrows=[arrow(*step) for step in dict.fromkeys(x for r in routes for x in pairwise(r))],
        tips=[(xs[name], ys[name]) for name, node in linked.items() if node.parents],
        alone=[node for node in nodes if node.name not in linked],
    )


def _lines(name: str) -> list[str]:
    is_wide = any(unicodedata.east_asian_width(each) in "WF" for each in name)
    letters = LETTERS * (0.6 if is_wide else 0.75 if sum(map(str.isupper, name)) > 3 else 1)
    lines = textwrap.wrap(name, int(letters)) or [name]
    return (
        lines
        if len(lines) <= MOST_LINES
        else [*lines[: MOST_LINES - 1], lines[MOST_LINES - 1][:-1] + "…"]
    )
