"""The classifier's decisions on the real images, on each test's edits and under the controls."""

from collections.abc import Sequence
from dataclasses import dataclass

from auditor.bias.controls import CONTROLS, controlled
from auditor.classifier.classifier import Classifier
from auditor.classifier.decisions import Decisions
from auditor.counterfactual.edits import Edits
from auditor.data.rows import Rows
from auditor.progress import track


@dataclass(frozen=True)
class Scored:
    """Each holds a decision for every audited row."""

    edited: list[Decisions]  # by test; a row without an edit keeps its real decision
    controls: dict[str, Decisions]


def decide_real(classifier: Classifier, rows: Rows) -> Decisions:
    parts = track(rows.originals(), "Scoring real images")
    return Decisions.joined(classifier.decide(part.images) for part in parts)


def score_changes(
    classifier: Classifier, rows: Rows, before: Decisions, all_edits: Sequence[Edits | None]
) -> Scored:
    """In one pass, so that each file is decoded once."""
    edited: list[list[Decisions]] = [[] for _ in all_edits]
    controls: dict[str, list[Decisions]] = {name: [] for name in CONTROLS}
    for part in track(rows.originals(), "Scoring edits"):
        for decisions, edits in zip(edited, all_edits, strict=True):
            decisions += [classifier.decide(edits.of(part))] if edits else []
        for name, decisions in controls.items():
            decisions.append(classifier.decide(controlled(name, part.images)))
    return Scored(
        [
            before.replacing(edits.rows, Decisions.joined(decisions)) if edits else before
            for decisions, edits in zip(edited, all_edits, strict=True)
        ],
        {name: Decisions.joined(decisions) for name, decisions in controls.items()},
    )
