"""A seeded sample of the audited images in every version, with the judge's and the model's view."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from auditor.bias.checks import Edited, Inspection, Inspector
from auditor.bias.generator_error import Prior, generator_error
from auditor.bias.resampling import Resampler, interval
from auditor.bias.scoring import decide_edits
from auditor.classifier.classifier import Classifier
from auditor.classifier.decisions import Decisions
from auditor.counterfactual.edits import Edits
from auditor.counterfactual.store import Store
from auditor.data.encoding import Array
from auditor.data.rows import Rows
from auditor.diagnostics.design import Design, sample_size
from auditor.diagnostics.dials import Dial, Setting
from auditor.probes.probe import Readings
from auditor.results import Estimate


@dataclass(frozen=True)
class Trust:
    """How far an attribute's edits can be relied on."""

    doubts: tuple[str, ...]  # the checks that they fail
    is_visible: bool
    miss: float  # the share of the way by which they fall short or overshoot


class Study:
    def __init__(
        self,
        sample: Array,
        rows: Rows,
        design: Design,
        edits: dict[tuple[Any, ...], Edits | None],
        inspector: Inspector,
    ) -> None:
        self.sample, self.rows, self.design, self.edits = sample, rows, design, edits
        self.inspector, self.dials = inspector, design.dials
        self.resampler = Resampler(rows.clusters, design.seed)

    @cached_property
    def inspections(self) -> dict[str, dict[Setting, tuple[int, Inspection]]]:
        """By attribute and setting: how many rows were edited, and the checks on them."""
        return {
            dial.name: {
                setting: (len(edits.rows), self._inspect(dial.name, edits))
                for setting in dial.checked
                if (edits := self.edits["alone", dial.name, setting])
            }
            for dial in self.dials
        }

    def trust(self, name: str, *settings: Setting) -> Trust:
        """Of the edits to those settings, or to all that were checked."""
        found = self.inspections[name]
        chosen = [found[each] for each in settings if each in found] or list(found.values())
        # A handful of edits can neither confirm a flaw nor move the mean.
        most = max((count for count, _ in chosen), default=0)
        inspections = [each for count, each in chosen if count >= 0.2 * most]
        failed = {(x.name, x.attribute): x.reason for each in inspections for x in each.failed}
        miss = max((each.shortfall for each in inspections), default=0)
        is_visible = ("visible", name) not in failed
        doubts = tuple(failed.values()) if is_visible else (failed["visible", name],)
        return Trust(doubts, is_visible, miss)

    def trust_with(self, followers: Iterable[str], name: str, *settings: Setting) -> Trust:
        """Where those attributes change with it. One that does not show may act through them."""
        own = self.trust(name, *settings)
        others = [self.trust(each) for each in followers if each in self.inspections]
        shown = [each for each in (own, *others) if each.is_visible]
        doubts = tuple(doubt for each in shown for doubt in each.doubts)
        return Trust(doubts, True, max(each.miss for each in shown)) if shown else own

    def readings(self, *key: Any) -> Readings:
        real, edits = self.inspector.readings[self.sample], self.edits[key]
        return real.replacing(edits.rows, edits.readings) if edits else real

    def scores(self, classifier: Classifier, before: Decisions) -> dict[tuple[Any, ...], Array]:
        """The model's score on each version. `before` has its decisions on all audited rows."""
        real = before[self.sample]
        wanted = {key: edits for key, edits in self.edits.items() if key[0] != "others"}
        distinct = {id(edits): edits for edits in wanted.values()}
        decided = decide_edits(classifier, self.rows, real, list(distinct.values()))
        found = dict(zip(distinct, decided, strict=True))
        return {key: found[id(edits)].score for key, edits in wanted.items()}

    def mean(self, changes: Array, trust: Trust, widening: float = 1.0) -> Estimate:
        """Of changes in the score, with an interval for sampling and for the generator's error."""
        moved, counted = self.resampler.sums(np.column_stack([changes, np.ones(len(changes))]))
        prior = Prior.of(response=np.abs(changes).mean(), miss=trust.miss, round_trip=0.1)
        sampled = changes.mean() + widening * (moved / counted - changes.mean())
        return interval(changes.mean(), sampled + generator_error(prior, None).bias, -2, 2)

    def supported(self, dial: Dial, setting: Setting) -> float:
        """The share of the sample for which fitting rows with such attributes exist."""
        targets = self.design.versions["alone", dial.name, setting].targets
        return float(self.inspector.is_supported(targets, self.sample).mean())

    def _inspect(self, name: str, edits: Edits) -> Inspection:
        """As a test's edits are: against all the audited rows."""
        inspector, places = self.inspector, self.sample[edits.rows]
        targets = inspector.real.copy()
        targets.loc[edits.targets.index, name] = edits.targets[name]
        edited = Edited(
            np.isin(np.arange(len(targets)), places),
            targets,
            inspector.adjustment.features(targets),
            inspector.readings.replacing(places, edits.readings),
        )
        return inspector.inspect(edited, [name], edits.round_trip)


@contextmanager
def open_study(store: Store, inspector: Inspector, size: int | None) -> Iterator[Study]:
    dataset = store.dataset
    size = size or sample_size(dataset, store.scm, store.effort)
    # In random order, so that any first part of it is a random sample too.
    sample = np.random.default_rng(store.seed).permutation(len(dataset.audited))[:size]
    rows = dataset.audited.only(sample)
    design = Design(dataset, store.scm, rows.attributes, store.seed)
    versions = [(each.targets, each.guide) for each in design.versions.values()]
    with store.renderings(rows, versions) as edits:
        yield Study(sample, rows, design, dict(zip(design.versions, edits, strict=True)), inspector)
