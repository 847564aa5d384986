"""The further methods that an audit asks for, with their pictures for the annex."""

from collections.abc import Iterator, Sequence

from auditor.bias.assessment import Assessor
from auditor.config import Config
from auditor.diagnostics.diagnose import Diagnostician, attempt
from auditor.diagnostics.saliency import to_peak
from auditor.extras.canonical import averaged, canonical_maps
from auditor.extras.concept_reading import ConceptReading
from auditor.extras.concepts import Conceiver
from auditor.extras.second_opinion import second_opinion
from auditor.extras.stand_in import stand_in
from auditor.pipeline.annex import Shown
from auditor.results import (
    CanonicalMaps,
    Concepts,
    Extras,
    Retraining,
    SecondOpinion,
    StandIn,
    TestResult,
)

SHOWN_ROWS, SHOWN_CONCEPTS = 8, 6
COVERED_ROWS = 300  # at 64 px


def run_extras(
    config: Config,
    source: Diagnostician,
    assessor: Assessor,
    findings: Sequence[TestResult],
    record: Retraining | None,
) -> tuple[Extras | None, list[Shown]]:
    store, classifier, audited, shown = source.store, source.classifier, source.audited, []

    def opinion() -> SecondOpinion:
        return second_opinion(store, classifier, assessor, findings, config.extras)

    def concepts() -> Concepts:
        conceiver = Conceiver(classifier, store.dataset, config)
        reading = ConceptReading(conceiver, *conceiver.head(record))
        found = reading.summary()
        for name in (each.name for each in found.concepts[:SHOWN_CONCEPTS]):
            shown.append(
                Shown(f"Most of the concept “{name}”", reading.strongest(name)[:SHOWN_ROWS])
            )
        return found

    def imitation() -> StandIn:
        return stand_in(store.dataset, source.before, classifier.settings, config.seed)

    def canonical() -> CanonicalMaps:
        size = classifier.prepare.settings.size or audited.shape[1:]
        count = config.diagnostics.rows or max(60, COVERED_ROWS * 64 // max(*size, 64))
        found = canonical_maps(classifier, audited, count, config.seed)
        heats = [*map(to_peak, found.placed[:SHOWN_ROWS])]
        shown.append(Shown("Canonical maps, on their images", found.rows[:SHOWN_ROWS], heats))
        return averaged(found, audited)

    use = config.extras.use
    extras = Extras(
        second_opinion=attempt(SecondOpinion, opinion) if "vae" in use else None,
        concepts=attempt(Concepts, concepts) if "concepts" in use else None,
        stand_in=attempt(StandIn, imitation) if "stand-in" in use else None,
        canonical=attempt(CanonicalMaps, canonical) if "canonical" in use else None,
    )
    return extras if extras != Extras() else None, shown


def contradictions(extras: Extras | None) -> Iterator[str]:
    for each in extras.second_opinion.tests if extras and extras.second_opinion else ():
        if each.reading == "contradicts":
            yield (
                f"A second generator contradicts the first in the test {each.test!r}. Look at the "
                "edits before relying on either."
            )
