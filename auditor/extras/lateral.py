"""Ante-hoc indirect effects (Reddy et al., 2024): a predictor whose inputs cause one another."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import count

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from auditor.data.encoding import Array, is_discrete, positions
from auditor.data.graph import causal_order
from auditor.device import CPU, repeatable
from auditor.training import row_sampler, train

Inputs = dict[str, Tensor]  # by node: (N, levels) shares, or (N, 1) in standard deviations
BATCH, WIDTH = 256, 32
LINK_WEIGHT = 0.5
# The price of a bend, so that what the data do not settle stays linear.
PLAINNESS, LINK_PLAINNESS = 0.003, 0.1


@dataclass(frozen=True)
class Paths:
    """By row. The remainder is what needs the direct and the indirect change at once."""

    total: Array
    direct: Array
    indirect: Array
    remainder: Array


class _Smooth(nn.Module):
    """Linear, plus a bend."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear_exit, self.entry = nn.Linear(inputs, outputs), nn.Linear(inputs, WIDTH)
        self.bend_exit = nn.Linear(WIDTH, outputs)
        for layer in (self.linear_exit, self.bend_exit):
            nn.init.zeros_(layer.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.add(self.linear_exit(inputs), self.bend_exit(F.silu(self.entry(inputs))))

    def bend(self) -> Tensor:
        """Each input's part in it counts apart, so that one which is not needed drops out."""
        return torch.add(self.entry.weight.norm(dim=0).sum(), self.bend_exit.weight.norm())


class LateralNetwork(nn.Module):
    """`table` has a column for each node of `graph`, whose dtype is its kind: float or categorical.

    Each node with parents has a lateral link from them, and the predictor sees all nodes.
    """

    def __init__(self, graph: nx.DiGraph, table: pd.DataFrame, seed: int = 0) -> None:
        super().__init__()
        self.graph, self.table, self.seed, self.order = graph, table, seed, causal_order(graph)
        self.parents = {x: [*graph.predecessors(x)] for x in self.order if graph.in_degree(x)}
        widths = {name: each.shape[1] for name, each in self._inputs(table).items()}
        with repeatable(seed):
            self.link_to = {
                name: _Smooth(sum(widths[each] for each in parents), widths[name])
                for name, parents in self.parents.items()
            }
            self.predictor = _Smooth(sum(widths.values()), 1)
        self.links = nn.ModuleList(self.link_to.values())  # a ModuleDict takes only some names
        self.centre, self.spread = 0.0, 1.0

    def fit(self, targets: Array, weights: Array | None = None, steps: int = 4000) -> None:
        """The phases alternate: the predictor alone on the inputs as observed, then everything on
        inputs that the links regenerate from the roots."""
        self.centre, self.spread = float(np.mean(targets)), float(np.std(targets)) or 1.0
        wanted = torch.tensor((np.asarray(targets) - self.centre) / self.spread).float()
        rng, observed, phases = (
            torch.Generator().manual_seed(self.seed),
            self._inputs(self.table),
            count(),
        )
        draw_rows = row_sampler(np.ones(len(wanted)) if weights is None else weights, rng)

        def loss() -> Tensor:
            rows = draw_rows(BATCH)
            phase = self._second_phase if next(phases) % 2 else self._first_phase
            return phase({name: each[rows] for name, each in observed.items()}, wanted[rows])

        train(self, loss, steps=steps, device=CPU, title="Fitting the stand-in", rate=0.1)

    @torch.no_grad()
    def predict(self, rows: pd.DataFrame) -> Array:
        return np.asarray(self._predicted(self._inputs(rows)).numpy() * self.spread + self.centre)

    @torch.no_grad()
    def effects(
        self,
        rows: pd.DataFrame,
        name: str,
        source: object,
        target: object,
        outcome: Callable[[pd.DataFrame], Array] | None = None,
    ) -> Paths:
        """Natural effects of one node's change, on the predictor or on another `outcome`."""
        outcome, followers = outcome or self.predict, nx.descendants(self.graph, name)
        start, end = (self._followed(rows, {name: each}, followers) for each in (source, target))
        base, total, direct, indirect = (
            np.asarray(outcome(table.assign(**{name: own[name]})))
            for table, own in ((start, start), (end, end), (start, end), (end, start))
        )
        return Paths(total - base, direct - base, indirect - base, total - direct - indirect + base)

    def _first_phase(self, real: Inputs, wanted: Tensor) -> Tensor:
        return _error(self._predicted(real), wanted) + PLAINNESS * self.predictor.bend()

    def _second_phase(self, real: Inputs, wanted: Tensor) -> Tensor:
        regenerated, missed = dict(real), torch.zeros(())
        for name, link in self.link_to.items():
            regenerated[name] = self._expected(name, regenerated)
            # From the observed parents: regenerated ones repeat the roots, and settle no link.
            missed = (
                missed
                + _error(self._expected(name, real), real[name])
                + LINK_PLAINNESS * link.bend()
            )
        return F.mse_loss(self._predicted(regenerated), wanted) + LINK_WEIGHT * missed

    def _followed(
        self, rows: pd.DataFrame, values: Mapping[str, object], followers: Collection[str]
    ) -> pd.DataFrame:
        """A continuous node keeps each row's own noise, and a discrete one gets a seeded draw."""
        edited = rows.assign(
            **{x: pd.Series(y, rows.index, rows[x].dtype) for x, y in values.items()}
        )
        rng, real = np.random.default_rng(self.seed), self._inputs(rows)
        for name in (each for each in self.order if each in followers):
            expected = self._expected(name, self._inputs(edited)).numpy()
            if is_discrete(rows[name]):
                codes = (expected / rng.exponential(size=expected.shape)).argmax(1)
                edited[name] = pd.Categorical.from_codes(codes, dtype=rows[name].dtype)
            else:
                moves = expected - self._expected(name, real).numpy()
                edited[name] = rows[name] + moves[:, 0] * self.table[name].std()
        return edited

    def _expected(self, name: str, inputs: Inputs) -> Tensor:
        found = self.link_to[name](torch.cat([inputs[each] for each in self.parents[name]], 1))
        return torch.as_tensor(found.softmax(1) if is_discrete(self.table[name]) else found)

    def _predicted(self, inputs: Inputs) -> Tensor:
        return torch.as_tensor(self.predictor(torch.cat([inputs[x] for x in self.order], 1))[:, 0])

    def _inputs(self, rows: pd.DataFrame) -> Inputs:
        def encoded(column: pd.Series, seen: pd.Series) -> Array:
            numbers = positions(column)[:, None]
            if is_discrete(seen):
                return np.asarray(numbers == np.arange(len(seen.cat.categories)))
            return np.asarray((numbers - seen.mean()) / (seen.std() or 1))

        return {x: torch.tensor(encoded(rows[x], self.table[x])).float() for x in self.order}


def _error(found: Tensor, wanted: Tensor) -> Tensor:
    return (F.mse_loss(found, wanted) + 1e-12).sqrt()
