"""What retraining learns from: fitting rows, and pairs of their images that should score alike."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pandas as pd
from torch import Tensor

from auditor.bias.scoring import probabilities_of
from auditor.classifier.classifier import Classifier
from auditor.classifier.decisions import Decisions
from auditor.config import Config, Test, spelling
from auditor.counterfactual.action import AttributeSCM
from auditor.counterfactual.edits import Edits, Plan
from auditor.counterfactual.store import Store
from auditor.data.encoding import Array
from auditor.data.questions import matches
from auditor.data.rows import Rows
from auditor.diagnostics.dials import dials_of
from auditor.diagnostics.priors import departure
from auditor.diagnostics.shaped import Shaped
from auditor.errors import InputError
from auditor.mitigation.weights import independence_weights

RENDERINGS = 20_000  # at 64 px
FEWEST_PAIRED, MOST_PAIRED, MOST_ROWS = 300, 6000, 25_000
BACKWARD_SHARE = 0.25  # of the paired rows
VALIDATION_SHARE, MOST_VALIDATED, FEWEST_GIVEN = 0.2, 4000, 200


@dataclass(frozen=True)
class Pairs:
    """Two versions of some rows. A side without edits is the real image."""

    rows: Array
    first: Edits | None
    second: Edits | None
    is_test: bool = False  # a test's own edits
    shaped: Shaped | None = None
    rises: Array | None = None  # in log-odds, that its prior wants of each row

    def departures(self, rises: Tensor, rows: Array) -> Tensor:
        """From the prior. Each row takes one of its steps, and stands for them all."""
        assert self.shaped
        assert self.rises is not None
        gaps = departure(rises, rises.new_tensor(self.rises[rows]), self.shaped.prior.shape)
        return ((len(self.shaped.settings) - 1) * gaps - self.shaped.prior.tolerance).relu()


@dataclass(frozen=True)
class Lessons:
    """`rows` start with those that have pairs."""

    rows: Rows
    paired: Rows
    is_validation: Array
    has_label: bool
    truth: Array  # the index of the label; without one, that of the original's decision
    original: Array  # the original's probabilities
    removed: list[str]  # the attributes whose effect is to go
    weights: Array  # make those independent of the truth
    pairs: list[Pairs]

    @property
    def training_rows(self) -> Rows:
        return self.rows.only(np.flatnonzero(~self.is_validation))


@contextmanager
def open_lessons(
    store: Store, config: Config, original: Classifier, tests: Sequence[Test]
) -> Iterator[Lessons]:
    dataset, seed = store.dataset, config.seed
    fitting, rng = dataset.fitting, np.random.default_rng(seed)
    shaped = [Shaped.of(each, dials_of(dataset), fitting.attributes) for each in dataset.priors]
    count = config.retrain.rows or _affordable(fitting, len(tests) + 2 * len(shaped))
    validates = _validation(store, config)
    order = _order(fitting, tests, validates, count, rng)
    rows, is_validation = fitting.only(order), validates[order]
    paired = rows.only(np.arange(min(count, len(rows))))
    real = paired.attributes

    versions: list[tuple[pd.DataFrame, Test | None]] = []
    for test in tests:
        forward = Plan.of(test, store.scm, real, seed).targets
        for targets, guide in ((forward, test), _backward(test, store.scm, real, rng)):
            kept = pd.Series(matches(test, paired.columns), real.index)
            if dataset.label in real:  # where the true class changes too, so should the decision
                kept &= targets[dataset.label] == real[dataset.label]
            versions.append((targets.where(kept, real, axis=0), guide))
    steps = [rng.integers(len(each.settings) - 1, size=len(real)) for each in shaped]
    for each, step in zip(shaped, steps, strict=True):
        ends = (np.array(each.settings, object)[step + up] for up in (0, 1))
        versions += [(each.targets(store.scm, real, end, seed), each.guide) for end in ends]

    labels, chances = (
        dataset.labels(rows, original.settings.classes),
        probabilities_of(original, rows),
    )
    truth = Decisions.of(chances, original.settings).predicted if labels is None else labels
    removed = {name for test in tests for name in test.acted_on}
    removed |= {each.prior.attribute for each in shaped if each.prior.shape == "none"}
    removed |= {child for name in removed for child in nx.descendants(dataset.graph, name)}
    removed -= {each.prior.attribute for each in shaped if each.prior.shape != "none"}
    names = sorted(removed - {dataset.label})
    weights = independence_weights(rows.attributes[names], truth)

    with store.renderings(paired, versions) as rendered:
        edits = iter(rendered)
        sides = [(next(edits), is_test) for _ in tests for is_test in (True, False)]
        pairs = [Pairs(side.rows, None, side, is_test) for side, is_test in sides if side]
        for each, step in zip(shaped, steps, strict=True):
            everyone, rises = np.arange(len(real)), np.diff(each.wanted)[step]
            pairs.append(Pairs(everyone, next(edits), next(edits), shaped=each, rises=rises))
        yield Lessons(
            rows, paired, is_validation, labels is not None, truth, chances, names, weights, pairs
        )


def _has_already(test: Test, real: pd.DataFrame) -> Array:
    """The rows that a test leaves alone, since they have what it sets."""
    has = [(real[name] == value).to_numpy() for name, value in test.set.items()]
    return np.asarray(np.all([np.full(len(real), not test.shift), *has], axis=0))


def _backward(
    test: Test, scm: AttributeSCM, real: pd.DataFrame, rng: np.random.Generator
) -> tuple[pd.DataFrame, Test | None]:
    """Those rows, given the attributes of others. Without them the cue would only ever be met
    in generated images, and the model could learn to overlook it in those alone."""
    has = _has_already(test, real)
    if has.all() or not has.any():
        return real, None
    donors = np.where(has, np.arange(len(real)), rng.choice(np.flatnonzero(~has), len(real)))
    values = real[list(test.set)].iloc[donors]
    targets = scm.intervene(real, set={name: x.to_numpy() for name, x in values.items()})
    return targets, Test(name=test.name, set=values[has].mode().iloc[0].to_dict())


def _order(
    fitting: Rows, tests: Sequence[Test], validates: Array, paired: int, rng: np.random.Generator
) -> Array:
    """At random, except that rare rows for the backward edits come first, to be among the pairs."""
    order = rng.permutation(len(fitting))
    is_first = np.zeros(len(order), bool)
    for test in tests:
        rare = np.flatnonzero((_has_already(test, fitting.attributes) & ~validates)[order])
        is_first[rare[: int(BACKWARD_SHARE * paired / len(tests))]] = True
    return np.concatenate([order[is_first], order[~is_first]])[:MOST_ROWS]


def _validation(store: Store, config: Config) -> Array:
    """Of the fitting rows: the table's "val" rows if it has enough, since the original never saw
    those, or else whole subjects at random."""
    fitting, rng = store.dataset.fitting, np.random.default_rng(config.seed)
    share = min(VALIDATION_SHARE, MOST_VALIDATED / min(len(fitting), MOST_ROWS))
    if (subjects := fitting.clusters.max() + 1) < 2:
        raise InputError("The fitting rows have one subject, and validation needs another.")
    is_validation = rng.permutation(subjects)[fitting.clusters] < share * subjects
    if config.data.split:
        sides = store.dataset.table.text(config.data.split)[fitting.columns.index].map(spelling)
        given = np.isin(fitting.clusters, fitting.clusters[sides.str.startswith("val")])
        is_validation = given if FEWEST_GIVEN <= given.sum() <= len(given) / 2 else is_validation
    return np.asarray(is_validation)


def _affordable(rows: Rows, versions: int) -> int:
    renderings = RENDERINGS * min(2, (64**2 / math.prod(rows.shape[1:])) ** 0.75)
    return int(np.clip(renderings / (1 + versions), FEWEST_PAIRED, MOST_PAIRED))
