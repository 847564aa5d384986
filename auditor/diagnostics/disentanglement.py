"""How cleanly latents (N, D) separate factors (N, K), whose values are codes from 0.

IRS: Suter et al., 2019. DCI: Eastwood and Williams, 2018. UC and CG: Reddy et al., 2022.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.ensemble import GradientBoostingClassifier

from auditor.data.encoding import Array

HELD_OUT = 0.3
Chance = Callable[[int, Array], Array]


@dataclass(frozen=True)
class Robustness:
    score: float  # IRS
    matrix: Array  # (D, K); −inf for a constant latent


@dataclass(frozen=True)
class DCI:
    disentanglement: float
    completeness: float
    informativeness: float  # held-out accuracy
    importance: Array  # (D, K)


@dataclass(frozen=True)
class Generativeness:
    """The score alone also rewards sets that are exactly wrong, so read its two terms."""

    score: float  # CG
    own: float  # how far a factor moves with its own latents
    others: float  # and with all the rest


def discretise(values: Array, bins: int = 20) -> Array:
    """Codes for a continuous factor, with about as many rows for each."""
    return np.asarray(pd.qcut(values, bins, labels=False, duplicates="drop"))


def irs(latents: Array, factors: Array) -> Robustness:
    """It assumes factors that vary independently. Very small groups inflate it."""
    reach = np.abs(latents - latents.mean(0)).max(0)
    varies = np.ptp(latents, axis=0) > 0
    matrix = np.full((latents.shape[1], factors.shape[1]), -np.inf)
    for place, factor in enumerate(factors.T):
        groups = (latents[factor == value][:, varies] for value in np.unique(factor))
        spreads = [np.percentile(np.abs(group - group.mean(0)), 99, axis=0) for group in groups]
        matrix[varies, place] = 1 - np.mean(spreads, 0) / reach[varies]
    score = np.average(matrix[varies].max(1), weights=reach[varies]) if varies.any() else 0
    return Robustness(float(score), matrix)


def latent_sets(robustness: Array, size: int) -> list[set[int]]:
    """For each factor, the latents that follow it best."""
    return [{*np.argsort(-column, kind="stable")[:size].tolist()} for column in robustness.T]


def overlap(first: set[int], second: set[int]) -> float:
    return len(first & second) / len(first | second)


def unconfoundedness(sets: Sequence[set[int]]) -> float:
    return 1 - float(np.mean([overlap(*pair) for pair in combinations(sets, 2)]))


def dci(latents: Array, factors: Array, seed: int = 0) -> DCI:
    if min(latents.shape[1], factors.shape[1]) < 2:
        raise ValueError("DCI needs two latents and two factors at least.")
    held = np.random.default_rng(seed).random(len(latents)) < HELD_OUT
    importance, accuracy = np.zeros((latents.shape[1], factors.shape[1])), []
    for place, factor in enumerate(factors.T):
        guess = factor[~held][0]
        if len(np.unique(factor[~held])) > 1:
            model = GradientBoostingClassifier(
                n_estimators=20, learning_rate=0.25, max_features="sqrt", random_state=seed
            ).fit(latents[~held], factor[~held])
            importance[:, place], guess = model.feature_importances_, model.predict(latents[held])
        accuracy.append(np.mean(guess == factor[held]))
    return DCI(
        concentration(importance), concentration(importance.T), float(np.mean(accuracy)), importance
    )


def concentration(importance: Array) -> float:
    """One minus each row's entropy, weighted by the rows' sums. By latent it is disentanglement,
    and by factor completeness."""
    importance = importance.clip(0)  # rounding can leave a trace below zero, which has no entropy
    rows = importance[importance.sum(1) > 0]
    if not len(rows):
        return 0.0
    return float(
        np.average(1 - stats.entropy(rows, base=rows.shape[1], axis=1), weights=rows.sum(1))
    )


def generativeness(latents: Array, sets: Sequence[set[int]], chance: Chance) -> Generativeness:
    """`chance(k, latents)` decodes them, and gives each row's probability of its true factor k."""
    low, high = latents.min(0), latents.max(0)
    farthest, terms = np.where(high - latents >= latents - low, high, low), []
    for factor, own in enumerate(sets):
        is_own = np.isin(np.arange(latents.shape[1]), list(own))
        moved = (np.where(chosen, farthest, latents) for chosen in (is_own, ~is_own))
        terms.append([chance(factor, each) for each in (latents, *moved)])
    return generativeness_of(*np.swapaxes(terms, 0, 1))


def generativeness_of(real: Array, own_moved: Array, others_moved: Array) -> Generativeness:
    """From the probabilities of the true values, each (K, N)."""
    own, others = np.abs(real - own_moved), np.abs(real - others_moved)
    return Generativeness(
        float(np.abs(own - others).mean()), float(own.mean()), float(others.mean())
    )
