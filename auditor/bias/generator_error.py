"""How far the generator's estimate may be off, before and after the real images are heard."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from auditor.bias.adjustment import Witness
from auditor.bias.resampling import DRAWS
from auditor.data.encoding import Array

TAILS = 3  # degrees of freedom: a generator is mostly close, and now and then far off
LEAST, RELATIVE, UNTRUSTED = 0.003, 0.05, 0.5
DISPUTE = 3.0  # standard errors
CONFOUNDED = 0.2  # the chance that, in a dispute, it is the real images that mislead
GRID = np.linspace(-2, 2, 8001)


@dataclass(frozen=True)
class GeneratorError:
    """Draws of the truth minus what the edits gave."""

    bias: Array
    unchecked: Array  # of figures that real images cannot confirm: the flip rate and the score
    disputed: bool = False  # the two witnesses differ by more than both their errors explain


NO_ERROR = GeneratorError(np.zeros(DRAWS), np.zeros(DRAWS))


def prior_scale(*, response: float, doubt: float, leaked: float, unsupported: float) -> float:
    """The error to expect of edits that passed their checks.

    `response` is how often the classifier flips, `doubt` the share of the edit that is in
    question, `leaked` the bias that side effects could explain, and `unsupported` the flips that
    could come from combinations that the data do not show.
    """
    parts = [LEAST, RELATIVE * response, doubt * response, leaked, 0.2 * unsupported]
    return float(np.linalg.norm(parts))


def generator_error(scale: float, witness: Witness | None, widening: float = 1.0) -> GeneratorError:
    """Weigh a prior of that scale against the real images.

    With heavy tails, a gap that chance explains barely moves the estimate, and one that it cannot
    moves it most of the way. A cause that the table lacks would open such a gap too, so the
    draws then cover both witnesses.
    """
    prior = -(TAILS + 1) / 2 * np.log1p((GRID / scale) ** 2 / TAILS)
    mass, disputed = special.softmax(prior), False
    if witness:
        noise = max(widening * witness.gap_error, 1e-3)
        heard = special.softmax(prior - 0.5 * ((GRID - witness.gap) / noise) ** 2)
        disputed = bool(abs(witness.gap) > DISPUTE * np.hypot(noise, scale))
        mass = heard + disputed * CONFOUNDED * (mass - heard)
    rng = np.random.default_rng(0)
    first, second = ((rng.permutation(DRAWS) + 0.5) / DRAWS for _ in range(2))
    bias = np.interp(first, mass.cumsum() - mass / 2, GRID)
    return GeneratorError(bias, np.hypot(scale, bias.mean()) * stats.norm.ppf(second), disputed)


def widening_for(comparisons: int) -> float:
    """How much wider than a 95% interval each of so many must be (Bonferroni)."""
    return float(stats.norm.isf(0.025 / max(comparisons, 1)) / stats.norm.isf(0.025))
