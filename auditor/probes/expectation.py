"""What a probe reads on real images with given attributes: the yardstick for an edit."""

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

from auditor.data.encoding import Array, SmoothBasis
from auditor.probes.probe import Readings


class Expectation:
    """Fitted to readings of real images that the probe was not trained on."""

    def __init__(self, attributes: pd.DataFrame, readings: Readings) -> None:
        self.basis = SmoothBasis(attributes)
        blocks = [*readings.values.values(), readings.features]
        self.names, self.ends = list(readings.values), np.cumsum([b.shape[1] for b in blocks])[:-1]
        self.model = Ridge(1.0).fit(self.basis(attributes), np.hstack(blocks))

    def __call__(self, attributes: pd.DataFrame) -> Readings:
        *values, features = np.split(self.model.predict(self.basis(attributes)), self.ends, 1)
        return Readings(dict(zip(self.names, values, strict=True)), features)


def reach(observed: Array, expected: Array) -> float:
    """How far readings moved, as a multiple of how far those of real images would."""
    return float((observed * expected).sum() / max(np.square(expected).sum(), 1e-12))
