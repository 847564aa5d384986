"""The second witness: what real images alone say of an intervention, adjusted on the graph.

If the graph holds, an image edited to some attributes is distributed as real images with those
attributes are. The estimate is doubly robust: a model of the outcome, plus its residuals under
weights that make the real rows resemble the edited ones (Chernozhukov, Newey and Singh, 2022).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from auditor.bias.resampling import Resampler
from auditor.data.encoding import Array, SmoothBasis

RIDGE = 1.0
# How far an outcome between 0 and 1 may bend where no real row shows it.
UNSEEN_BEND = 0.3


@dataclass(frozen=True)
class Outcome:
    """One figure for each audited row, before and after the edit; and a model's value for both."""

    before: Array
    after: Array
    expected_before: Array
    expected_after: Array


@dataclass(frozen=True)
class Witness:
    effect: float  # the mean change that real images imply
    error: float  # its standard error
    gap: float  # the same, less the mean change under the edits
    gap_error: float


class Adjustment:
    def __init__(self, real: pd.DataFrame, resampler: Resampler) -> None:
        self.basis, self.resampler = SmoothBasis(real), resampler
        self.real = self.features(real)
        gram = self.real.T @ self.real
        self.inverse = np.linalg.inv(gram + RIDGE * np.eye(len(gram)))
        # A fit's residuals are smaller than its errors, most of all on rows that stand alone.
        self.optimism = 1 / (1 - ((self.real @ self.inverse) * self.real).sum(1))

    def features(self, attributes: pd.DataFrame) -> Array:
        return np.hstack([np.full((len(attributes), 1), 3.0), self.basis(attributes)])

    def decision_model(self, decisions: Array) -> LogisticRegression:
        """The chance of a positive decision, given the features."""
        # Two faint rows let it fit a model that always says the same.
        return LogisticRegression(C=1.0, max_iter=1000).fit(
            np.vstack([self.real, np.tile(self.real.mean(0), (2, 1))]),
            np.append(decisions, [0, 1]),
            sample_weight=np.append(np.ones(len(decisions)), [1e-3, 1e-3]),
        )

    def witness(self, outcome: Outcome, edited: Array, rows: Array, scale: float = 1.0) -> Witness:
        """On the mean over the marked rows, which may be signed. `edited` holds their features,
        and `scale` is the outcome's range."""
        shares = rows / np.abs(rows).sum()
        wanted = shares @ (edited - self.real)
        weights = self.real @ (self.inverse @ wanted)
        residuals = outcome.before - outcome.expected_before
        modelled = outcome.expected_after - outcome.expected_before
        unreached = UNSEEN_BEND * scale * float(np.linalg.norm(wanted - weights @ self.real))
        # Residuals that happen to be tiny on a few heavy rows must not promise exactness.
        floor = 0.1 * scale * float(np.linalg.norm(weights))

        def total(changes: Array) -> tuple[float, float]:
            terms = shares * changes
            spread = terms - np.abs(shares) * terms.sum() + weights * residuals * self.optimism
            error = np.linalg.norm([self.resampler.standard_error(spread), unreached, floor])
            return float(terms.sum() + weights @ residuals), float(error)

        return Witness(*total(modelled), *total(modelled - outcome.after + outcome.before))
