"""Action: a structural causal model of the attributes carries a change to its descendants."""

import zlib
from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV

from auditor.data.encoding import Array, SmoothBasis, at_most, is_discrete, is_ordered, positions
from auditor.data.graph import causal_order
from auditor.errors import InputError, suggestion


class AttributeSCM:
    """One fitted mechanism for each attribute that has parents.

    `table` has a column for each node of `graph`, whose dtype is its kind: float, categorical
    or ordered categorical.
    """

    def __init__(self, graph: nx.DiGraph, table: pd.DataFrame) -> None:
        self.order, table = causal_order(graph), at_most(table)
        self.parents = {name: sorted(graph.predecessors(name)) for name in self.order}
        self.mechanisms = {
            name: (_Discrete if is_discrete(table[name]) else _Continuous)(
                table[parents], table[name]
            )
            for name, parents in self.parents.items()
            if parents
        }

    def noise(self, rows: pd.DataFrame, *, seed: int = 0) -> dict[str, Array]:
        """Each row's own noise for each child: exact if continuous, else a posterior draw."""
        return {
            name: mechanism.noise(
                rows, rows[name], np.random.default_rng([seed, zlib.crc32(name.encode())])
            )
            for name, mechanism in self.mechanisms.items()
        }

    def intervene(
        self,
        rows: pd.DataFrame,
        *,
        set: Mapping[str, Any] | None = None,
        shift: Mapping[str, float] | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The rows as they would have been. A value to set may be one value, or one per row."""
        set, shift = set or {}, shift or {}
        for name in {*set, *shift} - {*self.order}:
            raise InputError(f"{name!r} is not in the graph. {suggestion(name, self.order)}")
        noise, edited = self.noise(rows, seed=seed), rows.copy()
        for name in self.order:
            parents = self.parents[name]
            moved = (edited[parents] != rows[parents]).any(axis=1)
            if name in set:
                edited[name] = _assigned(rows[name], set[name])
            elif moved.any():
                followed = self.mechanisms[name].value(edited, rows[name], noise[name])
                edited[name] = rows[name].mask(moved, followed)
            if name in shift:
                edited[name] = _shifted(edited[name], shift[name])
        return edited

    def probability(self, rows: pd.DataFrame) -> Array:
        """The probability of each row's discrete attributes, with roots taken as independent."""
        chances = np.ones(len(rows))
        for name in self.order:
            mechanism, codes = self.mechanisms.get(name), positions(rows[name])
            if isinstance(mechanism, _Discrete):
                chances *= mechanism.chances(rows)[np.arange(len(rows)), codes]
            elif is_discrete(rows[name]):
                chances *= np.bincount(codes)[codes] / len(rows)
        return chances


def _assigned(values: pd.Series, target: Any) -> pd.Series:
    targets = pd.Series(np.broadcast_to(np.asarray(target), len(values)), values.index)
    if is_discrete(values):
        for level in targets[~targets.isin(values.cat.categories)]:
            hint = suggestion(level, values.cat.categories)
            raise InputError(f"{values.name} has no level {level!r}. {hint}")
    return targets.astype(values.dtype)


def _shifted(values: pd.Series, amount: float) -> pd.Series:
    if not is_discrete(values):
        return values + amount
    if not is_ordered(values) or amount != int(amount):
        raise InputError(
            f"{values.name} cannot shift by {amount}: only a continuous attribute shifts, or an "
            "ordinal one by whole levels. Use set instead."
        )
    last = len(values.cat.categories) - 1
    return _from_codes((positions(values).astype(int) + int(amount)).clip(0, last), values)


def _from_codes(codes: Array, like: pd.Series) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(codes, dtype=like.dtype), like.index)


class _Continuous:
    """value = location(parents) + scale(parents) · noise, within the range that was seen."""

    def __init__(self, parents: pd.DataFrame, values: pd.Series) -> None:
        self.basis = SmoothBasis(parents)
        features = self.basis(parents)
        self.location = RidgeCV(np.geomspace(1e-3, 1e3, 13)).fit(features, values)
        distance = np.abs(values.to_numpy() - self.location.predict(features))
        self.least_scale = 0.05 * distance.mean() + 1e-12
        self.scale = Ridge(3.0).fit(features, distance)
        self.low, self.high = values.min(), values.max()

    def noise(self, rows: pd.DataFrame, values: pd.Series, rng: np.random.Generator) -> Array:
        location, scale = self._at(rows)
        return np.asarray((values - location) / scale)

    def value(self, rows: pd.DataFrame, before: pd.Series, noise: Array) -> pd.Series:
        location, scale = self._at(rows)
        low, high = before.clip(upper=self.low), before.clip(lower=self.high)
        return pd.Series(location + scale * noise, rows.index).clip(low, high)

    def _at(self, rows: pd.DataFrame) -> tuple[Array, Array]:
        features = self.basis(rows)
        return self.location.predict(features), self.scale.predict(features).clip(self.least_scale)


class _Discrete:
    """Ordered levels cut one uniform noise into intervals; unordered ones race with exponential
    clocks, which is the Gumbel-max mechanism (Oberst and Sontag, 2019)."""

    def __init__(self, parents: pd.DataFrame, values: pd.Series) -> None:
        self.basis = SmoothBasis(parents)
        self.levels, self.ordered = len(values.cat.categories), is_ordered(values)
        features, every = self.basis(parents), np.arange(max(self.levels, 2))
        # A faint extra row per level keeps every level possible, seen or not.
        self.model = LogisticRegression(C=3.0, max_iter=1000).fit(
            np.vstack([features, np.tile(features.mean(0), (len(every), 1))]),
            np.concatenate([positions(values), every]),
            sample_weight=np.repeat([1, 1e-3], [len(values), len(every)]),
        )

    def chances(self, rows: pd.DataFrame) -> Array:
        chances = self.model.predict_proba(self.basis(rows))[:, : self.levels].clip(1e-9)
        return np.asarray(chances / chances.sum(1, keepdims=True))

    def noise(self, rows: pd.DataFrame, values: pd.Series, rng: np.random.Generator) -> Array:
        chances = self.chances(rows)
        seen = np.arange(len(rows)), positions(values)
        if self.ordered:
            return np.asarray(chances.cumsum(1)[seen] - rng.random(len(rows)) * chances[seen])
        lateness = rng.exponential(size=chances.shape)
        lateness[seen] = 0
        return np.asarray(chances * rng.exponential(size=(len(rows), 1)) + lateness)

    def value(self, rows: pd.DataFrame, before: pd.Series, noise: Array) -> pd.Series:
        chances = self.chances(rows)
        if self.ordered:
            return _from_codes((noise[:, None] > chances.cumsum(1)[:, :-1]).sum(1), before)
        return _from_codes((noise / chances).argmin(1), before)
