"""Trying a model on a few labelled images, to see how it should be set up."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from auditor.classifier.classifier import Classifier
from auditor.classifier.vetting import CLEARLY_BETTER
from auditor.data.encoding import Array
from auditor.data.rows import Originals
from auditor.errors import InputError

TRIED_ROWS = 128
NORMALISATIONS: dict[str, dict[str, tuple[float, ...]]] = {
    "0 to 1": {"mean": (0.0,), "std": (1.0,)},
    "ImageNet's": {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
    "-1 to 1": {"mean": (0.5,), "std": (0.5,)},
    "0 to 255": {"mean": (0.0,), "std": (1 / 255,)},
}


def labelled_sample(labels: Array) -> Array:
    """Rows in order, about as many of each class."""
    order = np.random.default_rng(0).permutation(len(labels))
    turns = pd.Series(labels[order]).groupby(labels[order]).cumcount().to_numpy()
    return np.sort(order[np.argsort(turns, kind="stable")[:TRIED_ROWS]])


def better_normalisation(
    classifier: Classifier, parts: Sequence[Originals], labels: Array, predicted: Array
) -> Iterator[str]:
    """A wrong one often costs too little accuracy to be noticed without a comparison."""
    if classifier.prepare.own:
        return

    current: Array = predicted == labels

    def right(entries: dict[str, tuple[float, ...]]) -> Array:
        trial = Classifier(classifier.network, classifier.settings.model_copy(update=entries))
        if trial.settings == classifier.settings:
            return current
        try:
            return np.equal(np.hstack([trial.decide(x.images).predicted for x in parts]), labels)  # type: ignore[no-any-return]
        except InputError:  # three values for a grey model, or an overflow
            return np.zeros(len(labels), bool)

    trials = {name: right(entries) for name, entries in NORMALISATIONS.items()}
    name = max(trials, key=lambda name: trials[name].sum())
    gain, differ = trials[name].mean() - current.mean(), (trials[name] != current).mean()
    if gain > max(CLEARLY_BETTER, 2.5 * np.sqrt(differ / len(labels))):
        entries = ", ".join(f"{key} = {list(x)}" for key, x in NORMALISATIONS[name].items())
        yield (
            f"Of {len(labels)} images, the model gets {current.mean():.0%} right, and "
            f"{trials[name].mean():.0%} with {entries}. Check how it was trained."
        )
