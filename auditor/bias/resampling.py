"""Intervals by the Bayesian bootstrap (Rubin, 1981), with a subject's rows kept together."""

import numpy as np
from scipy import sparse

from auditor.data.encoding import Array
from auditor.results import Estimate

DRAWS = 2000
MOST_BLOCKS = 10_000  # more subjects are resampled in random blocks, which is as exact and smaller
FEWEST_SUBJECTS = 10  # a figure for fewer could give a person away
TOO_FEW = "under ten subjects"


class Resampler:
    """`subjects` numbers each row's subject from 0."""

    def __init__(self, subjects: Array, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self.membership = indicators(subjects, subjects.max() + 1)
        blocks = min(count := subjects.max() + 1, MOST_BLOCKS)
        self.weights = rng.standard_exponential((blocks, DRAWS), np.float32)
        self.unseen = rng.gamma(0.5, size=(3, DRAWS))
        order = rng.permutation(count) if count > blocks else np.arange(count)
        self.blocks = indicators(order[subjects] % blocks, blocks)

    def sums(self, values: Array | sparse.csr_array) -> Array:
        """(rows, k) -> (k, draws): each column's sum in each resample."""
        by_block = sparse.csr_array(values).T @ self.blocks
        return np.asarray(by_block.astype(np.float32) @ self.weights, float)

    def shares(self, outcomes: Array, rows: Array, count: int) -> Array:
        """(count, draws): the share of each of up to three outcomes among the marked rows.

        Half a subject is added to each outcome (Jeffreys' prior). Without it, an outcome that was
        never seen would get an interval of no width.
        """
        sums = self.sums(indicators(outcomes, count, rows))
        sums += self.unseen[:count] * rows.sum() / max(self.subjects_in(rows), 1)
        return np.asarray(sums / sums.sum(0))

    def rate(self, happened: Array, rows: Array) -> Estimate:
        """The share of the marked rows in which it happened."""
        if self.subjects_in(rows) < FEWEST_SUBJECTS:
            return Estimate(reason=TOO_FEW)
        return interval(happened[rows].mean(), self.shares(1 * happened, rows, 2)[1], 0)

    def subjects_in(self, rows: Array) -> int:
        return int(np.count_nonzero(self.membership.T @ rows.astype(float)))

    def standard_error(self, contributions: Array) -> float:
        """Of a sum of contributions by row, each of mean zero."""
        return float(np.linalg.norm(self.membership.T @ contributions))


def indicators(codes: Array, count: int, rows: Array | None = None) -> sparse.csr_array:
    """(rows, count), with a one at each code. Only the marked rows are filled, if any are given."""
    places = np.arange(len(codes)) if rows is None else np.flatnonzero(rows)
    return sparse.csr_array((np.ones(len(places)), (places, codes[places])), (len(codes), count))


def interval(estimate: float, draws: Array, least: float = -1, most: float = 1) -> Estimate:
    low, high = np.quantile(draws, [0.025, 0.975]).clip(least, most)
    estimate = float(np.clip(estimate, least, most))
    return Estimate(estimate=estimate, low=min(low, estimate), high=max(high, estimate))
