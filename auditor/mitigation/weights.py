"""Row weights under which some attributes say nothing of the label (Kamiran and Calders, 2012)."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from auditor.data.encoding import Array, SmoothBasis

HEAVIEST = 20  # beyond this, a few rows would be all that counts


def independence_weights(attributes: pd.DataFrame, labels: Array) -> Array:
    """P(label) / P(label | attributes), with a mean of one."""
    classes, codes = np.unique(labels, return_inverse=True)
    if attributes.empty or len(classes) < 2:
        return np.ones(len(labels))
    features = SmoothBasis(attributes, landmarks=60)(attributes)
    chances = LogisticRegression(max_iter=500).fit(features, codes).predict_proba(features)
    own = chances[np.arange(len(codes)), codes].clip(1e-9)
    weights = (np.bincount(codes)[codes] / len(codes) / own).clip(max=HEAVIEST)
    return np.asarray(weights / weights.mean())
