"""UC, CG, IRS and DCI of any latents, each beside its value for shuffled factors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.data.encoding import Array, is_discrete, positions
from auditor.diagnostics.disentanglement import (
    Chance,
    dci,
    discretise,
    generativeness,
    irs,
    latent_sets,
    unconfoundedness,
)
from auditor.results import Baselined

BINS, SMALLEST_GROUP = 4, 10


@dataclass(frozen=True)
class LatentScores:
    figures: tuple[Baselined, ...]
    sets: list[set[int]]  # each factor's latents
    shuffled_sets: list[set[int]]
    is_crowded: bool  # the sets have to overlap


def score_latents(
    latents: Array, factors: Array, set_size: int, reader: Callable[[Array], Chance], seed: int
) -> LatentScores:
    """`reader` gives the way to read the true or the shuffled factors off the latents."""
    size = min(set_size, latents.shape[1] // 2)
    (true, sets), (shuffled, shuffled_sets) = (
        _scores(latents, each, size, reader(each), seed)
        for each in (factors, np.random.default_rng(seed).permuted(factors, axis=0))
    )
    figures = tuple(Baselined(name=key, value=true[key], shuffled=shuffled[key]) for key in true)
    return LatentScores(figures, sets, shuffled_sets, size * factors.shape[1] > latents.shape[1])


def _scores(
    latents: Array, factors: Array, size: int, chance: Chance, seed: int
) -> tuple[dict[str, float], list[set[int]]]:
    robustness, parts = irs(latents, factors), dci(latents, factors, seed)
    sets = latent_sets(robustness.matrix, size)
    generated = generativeness(latents, sets, chance)
    return {
        "uc": unconfoundedness(sets),
        "cg": generated.score,
        "cg_own": generated.own,
        "cg_others": generated.others,
        "irs": robustness.score,
        "dci_disentanglement": parts.disentanglement,
        "dci_completeness": parts.completeness,
        "dci_informativeness": parts.informativeness,
    }, sets


def factor_codes(column: pd.Series) -> Array:
    """Rare levels join the commonest, since very small groups inflate the scores."""
    codes = positions(column) if is_discrete(column) else discretise(positions(column), BINS)
    codes = np.nan_to_num(codes).astype(int)
    counts = np.bincount(codes)
    return np.where(counts[codes] < SMALLEST_GROUP, counts.argmax(), codes)


def varies(codes: Array) -> bool:
    return bool((np.bincount(codes) >= SMALLEST_GROUP).sum() > 1)
