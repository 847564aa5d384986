"""Whether the classifier's features keep the attributes apart from the label."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from auditor.data.encoding import Array, Encoding, is_discrete
from auditor.diagnostics.disentanglement import Chance, overlap
from auditor.diagnostics.latent_scores import factor_codes, score_latents, varies
from auditor.results import Baselined, Tangle, Tangles

SET_SIZE, FEWEST_ROWS = 5, 40
TANGLED = 0.2  # of the label's own pull
SHUFFLES = 20


def tangles(
    features: Array, attributes: pd.DataFrame, positive: Array, label: str, seed: int
) -> Tangles:
    """`positive` says which rows have a positive label, and `label` is what to call that."""
    features = features[:, features.std(0) > 1e-9].astype(float)
    codes = {name: factor_codes(column) for name, column in attributes.items()}
    # One that settles the label cannot be told from it.
    is_apart = {
        x: pd.Series(positive).groupby(each).nunique().max() > 1 for x, each in codes.items()
    }
    names = [name for name in codes if varies(codes[name]) and is_apart[name]]
    if len(features) < FEWEST_ROWS or not names or not varies(positive):
        return Tangles(reason="the sample has too few rows with each label and attribute")
    if features.shape[1] < 2:
        return Tangles(reason="the layer has fewer than two features that vary")
    rng = np.random.default_rng(seed)
    factors = np.column_stack([positive, *(codes[name] for name in names)])
    scores = score_latents(features, factors, SET_SIZE, partial(_linear_probes, features), seed)
    sets, chance_sets = scores.sets, scores.shuffled_sets

    table, standard = attributes[names], (features - features.mean(0)) / features.std(0)
    pulls = _pulls(standard, table, positive)
    mixed = (table.iloc[rng.permutation(len(table))] for _ in range(SHUFFLES))
    chance = np.quantile([_pulls(standard, each, positive) for each in mixed], 0.95, axis=0)
    found = [
        Tangle(
            attribute=name,
            pull=Baselined(name="pull", value=pulls[place], shuffled=chance[place]),
            shared=Baselined(
                name="shared",
                value=overlap(sets[0], sets[place + 1]),
                shuffled=overlap(chance_sets[0], chance_sets[place + 1]),
            ),
            is_tangled=pulls[place] > TANGLED + chance[place],
        )
        for place, name in enumerate(names)
    ]
    return Tangles(
        label=label,
        features=features.shape[1],
        is_crowded=scores.is_crowded,
        scores=scores.figures,
        attributes=tuple(sorted(found, key=lambda each: -each.pull.value)),
    )


def _linear_probes(features: Array, factors: Array) -> Chance:
    """Features need no decoder, so a linear probe reads them directly."""

    def standard(latents: Array) -> Array:
        return np.asarray((latents - features.mean(0)) / features.std(0))

    probes = [LogisticRegression(C=0.1, max_iter=300).fit(standard(features), x) for x in factors.T]

    def chance(factor: int, latents: Array) -> Array:
        chances = probes[factor].predict_proba(standard(latents))
        return np.asarray(chances[factors[:, factor, None] == probes[factor].classes_])

    return chance


def _pulls(features: Array, attributes: pd.DataFrame, positive: Array) -> Array:
    """How far each attribute moves the features the way that the label does, as a share of the
    label's own move. All are in one regression, so that a mere correlation counts for nothing."""
    encoding = Encoding(attributes)
    encoded = encoding(attributes)
    design = np.column_stack([positive, encoded])
    design = design - design.mean(0)
    slopes = np.linalg.lstsq(design, features - features.mean(0), rcond=1e-6)[0]
    along = slopes[1:] @ slopes[0] / max(slopes[0] @ slopes[0], 1e-12)
    parts = (encoded[:, encoding.owners == x] @ along[encoding.owners == x] for x in attributes)
    ends = ([0, 1] if is_discrete(column) else [0.05, 0.95] for _, column in attributes.items())
    return np.array([np.ptp(np.quantile(*each)) for each in zip(parts, ends, strict=True)])
