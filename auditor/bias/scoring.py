"""The classifier's decisions on the real images, on each test's edits and under the controls."""

from collections.abc import Sequence

import numpy as np

from auditor import team
from auditor.bias.controls import CONTROLS, controlled
from auditor.classifier.classifier import Classifier
from auditor.classifier.decisions import Decisions
from auditor.counterfactual.edits import Edits
from auditor.data.encoding import Array
from auditor.data.rows import Originals, Rows


def probabilities_of(classifier: Classifier, rows: Rows, chosen: Array | None = None) -> Array:
    def score(part: Originals) -> Array:
        return classifier.probabilities(part.images)

    return np.vstack(team.each(score, rows.originals(chosen), "Scoring real images"))


def decide_real(classifier: Classifier, rows: Rows, chosen: Array | None = None) -> Decisions:
    return Decisions.of(probabilities_of(classifier, rows, chosen), classifier.settings)


def decide_edits(
    classifier: Classifier,
    rows: Rows,
    before: Decisions,
    all_edits: Sequence[Edits | None],
    chosen: Array | None = None,
) -> list[Decisions]:
    """For each set of edits, a decision on every row, or on each that is chosen. A row without an
    edit keeps its decision from `before`."""
    chosen = np.arange(len(rows)) if chosen is None else chosen
    if not len(chosen):
        return [before] * len(all_edits)

    def decide(part: Originals) -> list[Decisions]:  # by part, so that each file is decoded once
        return [classifier.decide(edits.of(part) if edits else []) for edits in all_edits]

    found = zip(*team.each(decide, rows.originals(chosen), "Scoring edits"), strict=True)
    return [
        before.replacing(np.isin(chosen, edits.rows), Decisions.joined(decisions))
        if edits
        else before
        for decisions, edits in zip(found, all_edits, strict=True)
    ]


def decide_controls(classifier: Classifier, rows: Rows) -> dict[str, Decisions]:
    def decide(part: Originals) -> dict[str, Decisions]:
        return {name: classifier.decide(controlled(name, part.images)) for name in CONTROLS}

    parts = team.each(decide, rows.originals(), "Scoring controls")
    return {name: Decisions.joined(part[name] for part in parts) for name in CONTROLS}
