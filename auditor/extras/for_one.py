"""What the further methods add to one person's explanation."""

from dataclasses import replace

import torch

from auditor.classifier.classifier import Classifier
from auditor.classifier.decisions import Decisions
from auditor.data.person import Person
from auditor.diagnostics.individual import Explained
from auditor.diagnostics.saliency import to_peak
from auditor.extras.concepts import Conceiver
from auditor.extras.ensemble import ensemble
from auditor.results import Retraining

ALONE = "The maps could not be joined, since fewer than two methods give one for this image."


def with_ensemble(found: Explained, person: Person, classifier: Classifier) -> Explained:
    if not found.saliency:  # the explanation already says why
        return found
    chosen = classifier.classes.index(found.explanation.decision)
    if not (joined := ensemble(found.saliency, person.image, chosen)):
        return _told(found, map_note=ALONE)
    # Gains fall steeply, and without the root only the first few cells would show.
    found = replace(found, heat=to_peak((joined.heat - joined.heat.min()).sqrt()))
    return _told(found, map_method="ensemble", map_note=None, deletion=joined.deletion)


def with_concepts(
    found: Explained, person: Person, conceiver: Conceiver, record: Retraining | None
) -> Explained:
    (head, is_ante_hoc), classifier = conceiver.head(record), conceiver.classifier
    features = conceiver.look([person.image])[0]
    marked = [each == found.explanation.decision for each in classifier.classes]
    parts = zip(head.names, head.contributions(features, marked)[0].tolist(), strict=True)
    with torch.no_grad():
        chances = head.surrogate(head(features)).softmax(1).numpy()
    return _told(
        found,
        concepts=dict(sorted(parts, key=lambda part: -abs(part[1]))),
        is_ante_hoc=is_ante_hoc,
        is_repeated=marked[Decisions.of(chances, classifier.settings).predicted[0]],
    )


def _told(found: Explained, **entries: object) -> Explained:
    return replace(found, explanation=found.explanation.model_copy(update=entries))
