"""Direct and indirect effects with no generator, from a network that imitates the classifier."""

import numpy as np
from scipy import stats

from auditor.bias.resampling import FEWEST_SUBJECTS
from auditor.classifier.decisions import Decisions
from auditor.config import Model
from auditor.data.dataset import Dataset
from auditor.data.questions import shown
from auditor.diagnostics.dials import dials_of
from auditor.extras.lateral import LateralNetwork
from auditor.results import Estimate, Mediation, StandIn

FOLDS, STEPS, MOST_ROWS = 5, 600, 10_000


def stand_in(dataset: Dataset, before: Decisions, model: Model, seed: int) -> StandIn:
    """Fitted once without each fifth of the subjects, which tests it and gives a jackknife."""
    sample = dataset.audited.sample(MOST_ROWS, seed)
    rows, scores = dataset.audited.only(sample), before.score[sample]
    table, clusters = rows.attributes, rows.clusters
    if clusters.max() + 1 < 20 * FOLDS:
        return StandIn(reason=f"it needs {20 * FOLDS} audited subjects")
    folds = np.random.default_rng(seed).permutation(clusters.max() + 1)[clusters] % FOLDS
    networks, guessed = [], np.zeros(len(rows))
    for fold in range(FOLDS):
        networks.append(network := LateralNetwork(dataset.graph, table, seed + fold))
        network.fit(scores, 1.0 * (folds != fold), STEPS)
        guessed[folds == fold] = network.predict(table[folds == fold])

    paths = []
    for dial in dials_of(dataset):
        for source, target in dial.contrasts:
            held = (clusters[table[dial.name] == each] for each in (source, target))
            if isinstance(source, str) and min(len({*each}) for each in held) < FEWEST_SUBJECTS:
                continue
            found = [vars(each.effects(table, dial.name, source, target)) for each in networks]
            figures = {key: _jackknife([each[key].mean() for each in found]) for key in found[0]}
            ends = {"attribute": dial.name, "source": shown(source), "target": shown(target)}
            paths.append(Mediation.model_validate({**ends, **figures, "through": {}, "doubts": ()}))
    threshold = model.threshold or 0.5
    positive = scores >= threshold
    return StandIn(
        n=len(rows),
        explained=1 - np.square(scores - guessed).mean() / scores.var() if scores.var() else None,
        agreement=((guessed >= threshold) == positive).mean(),
        usual=max(positive.mean(), 1 - positive.mean()),
        paths=tuple(paths),
    )


def _jackknife(values: list[float]) -> Estimate:
    mean, freedom = float(np.mean(values)), len(values) - 1
    margin = stats.t.isf(0.025, freedom) * np.sqrt(freedom * np.var(values))
    return Estimate(estimate=mean, low=mean - margin, high=mean + margin)
