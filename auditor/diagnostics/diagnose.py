"""Every diagnostic of an audit. One that cannot run says why, and never costs the verdicts."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any, TypeVar

import pandas as pd

from auditor import team
from auditor.bias.checks import Inspector
from auditor.classifier.classifier import Classifier
from auditor.classifier.decisions import Decisions
from auditor.config import DiagnosticSettings
from auditor.counterfactual.edits import Edits
from auditor.counterfactual.store import Store
from auditor.data.encoding import Array
from auditor.diagnostics import attention, effects
from auditor.diagnostics.lanes import lanes
from auditor.diagnostics.priors import prior_distances
from auditor.diagnostics.saliency import Saliency, Seen
from auditor.diagnostics.study import Study, open_study
from auditor.diagnostics.tangles import tangles
from auditor.errors import InputError
from auditor.progress import say, track
from auditor.results import (
    Attention,
    Diagnostics,
    DoseResponses,
    Effects,
    Lanes,
    Mediations,
    Part,
    PriorDistances,
    Tangles,
)

P = TypeVar("P", bound=Part)


class Diagnostician(ExitStack):
    """Afterwards, `saliency` and `by_image` hold what only the annex may show."""

    def __init__(
        self,
        store: Store,
        classifier: Classifier,
        inspector: Inspector,
        before: Decisions,
        settings: DiagnosticSettings,
    ) -> None:
        super().__init__()
        self.store, self.classifier, self.inspector = store, classifier, inspector
        self.before, self.settings, self.audited = before, settings, store.dataset.audited
        self.saliency: Saliency | None = None
        self.by_image: pd.DataFrame | None = None
        self.failures: dict[str, Exception] = {}

    def diagnose(self, all_edits: Sequence[Edits | None]) -> Diagnostics:
        return Diagnostics(
            effects=self._attempt(Effects, self._effects),
            ace=self._attempt(DoseResponses, self._ace),
            mediation=self._attempt(Mediations, self._mediation),
            priors=self._attempt(PriorDistances, self._priors),
            attention=self._attempt(Attention, lambda: self._attention(all_edits)),
            features=self._attempt(Tangles, self._tangles),
            generator=self._attempt(Lanes, lambda: _sized(lanes(self._study), self._study.sample)),
        )

    def _attempt(self, kind: type[P], work: Callable[[], P]) -> P:
        if not self.settings.enabled:
            return kind(reason="the diagnostics were turned off for this audit")
        return attempt(kind, work)

    @cached_property
    def _study(self) -> Study:
        # Several parts need it, and a failure should not be repeated for each.
        if "study" in self.failures:
            raise self.failures["study"]
        try:
            return self.enter_context(open_study(self.store, self.inspector, self.settings.rows))
        except Exception as error:
            self.failures["study"] = error
            raise

    @cached_property
    def _scores(self) -> dict[tuple[Any, ...], Array]:
        return self._study.scores(self.classifier, self.before)

    @cached_property
    def _seen(self) -> tuple[Saliency, Array, Seen]:
        rows = self.audited
        saliency = Saliency(self.classifier, rows.some_images(4), rows.shape, self.settings)
        size = self.settings.rows or attention.sample_size(saliency, rows)
        sample = rows.sample(size, self.store.seed)
        seen, self.saliency = attention.see_rows(saliency, rows, sample), saliency
        return saliency, sample, seen

    def _effects(self) -> Effects:
        found, self.by_image = effects.attribute_effects(self._study, self._scores)
        return Effects(n=len(self._study.sample), attributes=tuple(found))

    def _ace(self) -> DoseResponses:
        curves = tuple(effects.dose_responses(self._study, self._scores))
        return DoseResponses(n=len(self._study.sample), curves=curves)

    def _mediation(self) -> Mediations:
        if not (paths := tuple(effects.mediations(self._study, self._scores))):
            return Mediations(reason="no attribute has a descendant in the graph")
        return Mediations(n=len(self._study.sample), paths=paths)

    def _priors(self) -> PriorDistances:
        if not self.store.dataset.priors:
            return PriorDistances(reason="the configuration states no prior")
        found = tuple(prior_distances(self._study, self._scores))
        return PriorDistances(n=len(self._study.sample), attributes=found)

    def _attention(self, all_edits: Sequence[Edits | None]) -> Attention:
        (saliency, sample, seen), rows = self._seen, self.audited
        size = attention.sample_size(saliency, rows, len(all_edits))
        cases = list(zip(self.store.dataset.tests, all_edits, strict=True))
        return Attention(
            n=len(sample),
            method=saliency.method,
            layer=saliency.layer.name
            if saliency.layer and saliency.method != "occlusion"
            else None,
            note=saliency.note,
            empty=int((seen.maps.flatten(1).amax(1) <= 0).sum()),
            groups=tuple(attention.group_maps(rows.only(sample), seen.maps)),
            tests=tuple(
                attention.edit_attention(saliency, rows, test, edits, size, self.store.seed)
                for test, edits in track(cases, "Drawing heat maps")
            ),
        )

    def _tangles(self) -> Tangles:
        (_, sample, seen), dataset, settings = (
            self._seen,
            self.store.dataset,
            self.classifier.settings,
        )
        if seen.features is None:
            return Tangles(reason="no layer of the model can be read")
        labels = dataset.labels(self.audited, settings.classes)
        truth = self.before.positive if labels is None else pd.Series(settings.is_positive)[labels]
        attributes = self.audited.columns.drop(columns=dataset.label or []).iloc[sample]
        positive, label = pd.Series(truth).to_numpy(int)[sample], dataset.label or "the decision"
        return _sized(
            tangles(seen.features.numpy(), attributes, positive, label, self.store.seed), sample
        )


def attempt(kind: type[P], work: Callable[[], P]) -> P:
    try:
        return work()
    except Exception as error:
        if team.size() > 1 and (error.__cause__ or not isinstance(error, InputError)):
            raise  # the other processes may not have met it, and would go on out of step
        cause = str(error) if isinstance(error, InputError) else repr(error)
        say(f"Warning: a diagnostic did not run: {cause}")
        if ", row " in cause:  # it names a file, which a report never does
            cause = "an image could not be read"
        return kind(reason=f"it stopped with an error: {cause}".rstrip("."))


def _sized(part: P, sample: Array) -> P:
    return part.model_copy(update={"n": len(sample)})
