"""How far the generator's estimate may be off, before and after the real images are heard."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from auditor.bias.adjustment import Witness
from auditor.bias.resampling import DRAWS
from auditor.data.encoding import Array

TAILS = 3  # degrees of freedom: a generator is mostly close, and now and then far off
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


@dataclass(frozen=True)
class Prior:
    scale: float  # of the error that real images can measure
    blind: float = 0.0  # the spread of the error on unsupported rows, where they cannot

    @classmethod
    def of(
        cls,
        *,
        response: float,
        miss: float = 0,
        round_trip: float = 0,
        leaked: float = 0,
        unsupported: float = 0,
        unlearnt: float = 0,
    ) -> "Prior":
        """For edits that met their checks, on which a share `response` of the decisions flips.

        `miss` and `round_trip` are shares of the edit. `leaked` is the bias that side effects
        could explain, and `unsupported` the flips that could come from thinly supported rows.
        `unlearnt` are the flips that training on such edits may have hidden and not removed.
        """
        # Small flaws tip only decisions near the threshold, which grow more slowly than the flips.
        flaws = (0.01 + 0.1 * min(round_trip, 0.3)) * response**0.5
        return cls(
            math.hypot(0.003, flaws, 0.5 * miss * response, leaked, 0.15 * unlearnt),
            0.2 * unsupported,
        )


UNTRUSTED = Prior(0.5)


def generator_error(prior: Prior, witness: Witness | None, widening: float = 1.0) -> GeneratorError:
    """Weigh the prior against the real images.

    With heavy tails, a gap that chance explains barely moves the estimate, and one that it cannot
    moves it most of the way. A cause that the table lacks would open such a gap too, so the
    draws then cover both witnesses.
    """
    log_prior = -(TAILS + 1) / 2 * np.log1p((GRID / prior.scale) ** 2 / TAILS)
    mass, disputed = special.softmax(log_prior), False
    if witness:
        noise = math.hypot(widening * witness.gap_error, prior.blind, 1e-3)
        heard = special.softmax(log_prior - 0.5 * ((GRID - witness.gap) / noise) ** 2)
        disputed = abs(witness.gap) > DISPUTE * math.hypot(noise, prior.scale)
        mass = heard + disputed * CONFOUNDED * (mass - heard)
    rng = np.random.default_rng(0)
    first, second, third = ((rng.permutation(DRAWS) + 0.5) / DRAWS for _ in range(3))
    bias = np.interp(first, mass.cumsum() - mass / 2, GRID) + prior.blind * stats.norm.ppf(second)
    spread = math.hypot(2 * prior.scale, prior.blind, bias.mean())
    return GeneratorError(bias, spread * stats.norm.ppf(third), disputed)


def widening_for(comparisons: int) -> float:
    """How much wider than a 95% interval each of so many must be (Bonferroni)."""
    return float(stats.norm.isf(0.025 / max(comparisons, 1)) / stats.norm.isf(0.025))
