"""What retraining learns from: fitting rows, and pairs of their images that should score alike."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pandas as pd

from auditor.bias.scoring import probabilities_of
from auditor.classifier.classifier import Classifier
from auditor.classifier.decisions import Decisions
from auditor.config import Config, Test, spelling
from auditor.counterfactual.edits import Edits, Plan
from auditor.counterfactual.store import Store
from auditor.data.encoding import Array
from auditor.data.questions import matches
from auditor.data.rows import Rows
from auditor.diagnostics.dials import dials_of
from auditor.diagnostics.shaped import Shaped
from auditor.mitigation.weights import independence_weights

RENDERINGS = 20_000  # at 64 px
FEWEST_PAIRED, MOST_PAIRED, MOST_ROWS = 300, 6000, 25_000
VALIDATION_SHARE, MOST_VALIDATED, FEWEST_GIVEN = 0.2, 4000, 200


@dataclass(frozen=True)
class Pairs:
    """Two versions of some rows. A side without edits is the real image."""

    name: str
    rows: Array
    first: Edits | None
    second: Edits | None
    wanted: Array | None = None  # for a prior: each row's rise in log-odds
    shaped: Shaped | None = None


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


@contextmanager
def open_lessons(
    store: Store, config: Config, original: Classifier, tests: Sequence[Test]
) -> Iterator[Lessons]:
    dataset, seed = store.dataset, config.seed
    order, is_validation = _split(store, config)
    rows = dataset.fitting.only(order)
    shaped = [Shaped.of(each, dials_of(dataset), rows.attributes) for each in dataset.priors]
    count = config.retrain.rows or _affordable(rows, len(tests) + 2 * len(shaped))
    paired = rows.only(np.arange(min(count, len(rows))))
    real, rng = paired.attributes, np.random.default_rng(seed)

    versions: list[tuple[pd.DataFrame, Test | None]] = []
    for test in tests:
        targets = Plan.of(test, store.scm, real, seed).targets
        kept = pd.Series(matches(test, paired.columns), real.index)
        if dataset.label in real:  # where the true class changes too, so should the decision
            kept &= targets[dataset.label] == real[dataset.label]
        versions.append((targets.where(kept, real, axis=0), test))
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
        pairs = [Pairs(test.name, x.rows, None, x) for test in tests if (x := next(edits))]
        for each, step in zip(shaped, steps, strict=True):
            rises, everyone = np.diff(each.wanted)[step], np.arange(len(real))
            pairs.append(
                Pairs(each.prior.attribute, everyone, next(edits), next(edits), rises, each)
            )
        yield Lessons(
            rows, paired, is_validation, labels is not None, truth, chances, names, weights, pairs
        )


def _split(store: Store, config: Config) -> tuple[Array, Array]:
    """Fitting rows in random order, and which of them validate: the table's "val" rows if it has
    enough, since the original never saw those, or else whole subjects at random."""
    fitting, rng = store.dataset.fitting, np.random.default_rng(config.seed)
    share = min(VALIDATION_SHARE, MOST_VALIDATED / min(len(fitting), MOST_ROWS))
    is_validation = (rng.random(fitting.clusters.max() + 1) < share)[fitting.clusters]
    if config.data.split:
        sides = store.dataset.table.text(config.data.split)[fitting.columns.index].map(spelling)
        given = np.isin(fitting.clusters, fitting.clusters[sides.str.startswith("val")])
        is_validation = given if FEWEST_GIVEN <= given.sum() <= len(given) / 2 else is_validation
    order = rng.permutation(len(fitting))[:MOST_ROWS]
    return order, is_validation[order]


def _affordable(rows: Rows, versions: int) -> int:
    renderings = RENDERINGS * min(2, (64**2 / math.prod(rows.shape[1:])) ** 0.75)
    return int(np.clip(renderings / (1 + versions), FEWEST_PAIRED, MOST_PAIRED))
