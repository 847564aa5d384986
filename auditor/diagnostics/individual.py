"""One image: its decision, its heat map, and each single change that could have altered it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pandas as pd
from torch import Tensor

from auditor.classifier.classifier import Classifier
from auditor.config import DiagnosticSettings
from auditor.counterfactual.abduction import abduct
from auditor.counterfactual.generator.flow import Manner
from auditor.counterfactual.prediction import predict
from auditor.counterfactual.store import Store
from auditor.data.encoding import Array, is_discrete, positions
from auditor.data.person import Person
from auditor.data.questions import shown
from auditor.diagnostics.dials import Dial, Setting
from auditor.diagnostics.saliency import Saliency, to_peak
from auditor.diagnostics.study import Study
from auditor.probes.expectation import reach
from auditor.results import Change, Explanation

LEAST_REACH = 0.3  # on one image, where the judge is far less sure than on many
RARE = "The data hold hardly any images with this combination."
FAINT = "The change hardly shows in this image."


@dataclass(frozen=True)
class Explained:
    explanation: Explanation
    image: Tensor  # uint8, in the frame
    edits: list[Tensor]  # one for each change
    heat: Array | None
    saliency: Saliency | None


def explain_person(
    person: Person, store: Store, study: Study, classifier: Classifier, settings: DiagnosticSettings
) -> Explained:
    case = _Case(person, store, study, classifier)
    tried = [each for dial in study.dials for each in case.changes(dial)]
    chosen, heat, method, saliency = int(case.before.predicted[0]), None, None, None
    try:
        saliency = Saliency(classifier, [person.image], store.dataset.audited.shape, settings)
        classes = [place == chosen for place in range(len(classifier.classes))]
        heat = to_peak(saliency.see([person.image], classes).maps[0])
        method, note = saliency.method, saliency.note
    except Exception as error:  # the answer matters more than its picture
        note = f"No heat map could be drawn: {error}"
    explanation = Explanation(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        model=classifier.name,
        model_hash=classifier.digest,
        decision=classifier.classes[chosen],
        confidence=classifier.probabilities([person.image])[0, chosen],
        positive=tuple(map(str, classifier.settings.positive)),
        score=case.before.score[0],
        threshold=classifier.settings.threshold,
        attributes={name: shown(column.iloc[0]) for name, column in case.real.items()},
        sources={name: person.origins.get(name, "estimated") for name in case.real},
        was_fitted_on=person.was_fitted_on,
        changes=tuple(change for change, _ in tried),
        map_method=method,
        map_note=note,
    )
    return Explained(explanation, case.framed[0], [edit for _, edit in tried], heat, saliency)


class _Case:
    def __init__(self, person: Person, store: Store, study: Study, classifier: Classifier) -> None:
        self.image, self.study, self.classifier = person.image, study, classifier
        self.model, self.seed, self.frame = store.model, store.seed, study.rows.source.frame
        self.framed = self.frame.fit(person.image)[None]
        self.before, self.read = (
            classifier.decide([person.image]),
            self.model.judge.read(self.framed),
        )
        reference, values = study.rows.attributes, dict(person.values)
        for name in reference.columns.difference(list(values)):  # only ever the label
            values[name] = reference[name].cat.categories[self.read.values[name].argmax()]
        self.real = pd.DataFrame([values])[reference.columns].astype(reference.dtypes)
        self.abduction = abduct(self.model.generator, self.framed, self.real)

    def changes(self, dial: Dial) -> Iterator[tuple[Change, Tensor]]:
        """The nearest settings first."""
        own = self.real[dial.name]
        places = positions(pd.Series(dial.settings, dtype=own.dtype)).astype(float)
        distances = np.abs(places - positions(own)[0])
        least = 0 if is_discrete(own) else 0.25 * np.diff(places).min()
        for place in np.argsort(distances, kind="stable"):
            if distances[place] > least:
                yield self._change(dial, dial.settings[place])

    def _change(self, dial: Dial, setting: Setting) -> tuple[Change, Tensor]:
        name, studied = dial.name, self.study.edits["alone", dial.name, setting]
        targets = self.model.scm.intervene(self.real, set={name: setting}, seed=self.seed)
        generator = self.model.generator_at(studied.manner if studied else Manner())
        edit = predict(generator, self.abduction, targets)
        after = self.classifier.decide([self.frame.carry(self.image, self.framed[0], edit[0])])
        moved = [x for x in targets if x != name and targets[x].iloc[0] != self.real[x].iloc[0]]
        trust = self.study.trust_with(moved, name, setting)
        limits = list(self._limits([name, *moved], targets, edit))
        grade = "poor" if trust.doubts else "limited" if limits else "good"
        change = Change(
            attribute=name,
            value=shown(setting),
            place=positions(targets[name])[0],
            follows={x: shown(_rounded(targets[x].iloc[0])) for x in moved},
            decision=self.classifier.classes[after.predicted[0]],
            score=after.score[0],
            alters=after.predicted[0] != self.before.predicted[0],
            trust=grade if trust.is_visible else "unseen",  # type: ignore[arg-type]
            doubts=trust.doubts or tuple(limits),
        )
        return change, edit[0]

    def _limits(self, changed: list[str], targets: pd.DataFrame, edit: Tensor) -> Iterator[str]:
        study, read = self.study, self.model.judge.read(edit)
        if not study.inspector.is_supported(targets, None)[0]:
            yield RARE
        before, after = (study.inspector.expect(each).values for each in (self.real, targets))
        for name in (x for x in changed if x in study.inspections and study.trust(x).is_visible):
            moved = read.values[name] - self.read.values[name]
            if reach(moved, after[name] - before[name]) < LEAST_REACH:
                yield FAINT
            return


def _rounded(value: Setting) -> Setting:
    return value if isinstance(value, str) else float(f"{value:.4g}")
