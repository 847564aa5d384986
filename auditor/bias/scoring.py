"""The classifier's decisions on the real images, on each test's edits and under the controls."""

from collections.abc import Sequence

from auditor.bias.controls import CONTROLS, controlled
from auditor.classifier.classifier import Classifier
from auditor.classifier.decisions import Decisions
from auditor.counterfactual.edits import Edits
from auditor.data.rows import Rows
from auditor.progress import track


def decide_real(classifier: Classifier, rows: Rows) -> Decisions:
    parts = track(rows.originals(), "Scoring real images")
    return Decisions.joined(classifier.decide(part.images) for part in parts)


def decide_edits(
    classifier: Classifier, rows: Rows, before: Decisions, all_edits: Sequence[Edits | None]
) -> list[Decisions]:
    """For each set of edits, a decision on every row; one without an edit keeps its real one."""
    found: list[list[Decisions]] = [[] for _ in all_edits]
    for part in track(rows.originals(), "Scoring edits"):  # so that each file is decoded once
        for decisions, edits in zip(found, all_edits, strict=True):
            decisions += [classifier.decide(edits.of(part))] if edits else []
    return [
        before.replacing(edits.rows, Decisions.joined(decisions)) if edits else before
        for decisions, edits in zip(found, all_edits, strict=True)
    ]


def decide_controls(classifier: Classifier, rows: Rows) -> dict[str, Decisions]:
    parts = [
        {name: classifier.decide(controlled(name, part.images)) for name in CONTROLS}
        for part in track(rows.originals(), "Scoring controls")
    ]
    return {name: Decisions.joined(part[name] for part in parts) for name in CONTROLS}
