"""What its concepts say of a classifier, on a sample of the audited rows."""

import numpy as np
import torch

from auditor.bias.resampling import FEWEST_SUBJECTS, TOO_FEW, Resampler
from auditor.classifier.decisions import Decisions
from auditor.data.encoding import Array
from auditor.diagnostics.attention import published
from auditor.extras.concept_head import ConceptHead
from auditor.extras.concepts import Conceiver
from auditor.results import Concept, Concepts, Estimate

READ_ROWS = 1000
READABLE, WORTH_A_TEST = 0.3, 0.15


class ConceptReading:
    @torch.no_grad()
    def __init__(self, conceiver: Conceiver, head: ConceptHead, is_ante_hoc: bool) -> None:
        self.conceiver, self.head, self.is_ante_hoc = conceiver, head, is_ante_hoc
        self.sample = sample = conceiver.sample(conceiver.dataset.audited, READ_ROWS)
        self.values, self.labels = head(sample.features), conceiver.labels_of(head, sample.rows)
        self.parts = head.contributions(sample.features, conceiver.classifier.settings.is_positive)
        self.resampler = Resampler(sample.rows.clusters, conceiver.seed)
        self.everyone = np.ones(len(sample.rows), bool)

    @torch.no_grad()
    def summary(self) -> Concepts:
        conceiver, decided, truth = self.conceiver, self.sample.decisions, self.sample.truth
        layer = conceiver.layer.name
        if not self._are_many(self.everyone):
            return Concepts(is_ante_hoc=self.is_ante_hoc, layer=layer, reason=TOO_FEW)
        chances = self.head.surrogate(self.values).softmax(1).numpy()
        guessed = Decisions.of(chances, conceiver.classifier.settings)
        found = sorted(map(self._concept, range(len(self.head.names))), key=lambda x: -x.share)
        tested = {name for test in conceiver.dataset.tests for name in test.acted_on}
        notable = (each for each in found if is_notable(each) and each.column not in tested)
        return Concepts(
            n=len(self.sample.rows),
            is_ante_hoc=self.is_ante_hoc,
            layer=layer,
            fidelity=self._agreement(guessed, decided.predicted),
            accuracy=self._agreement(decided, truth),
            surrogate_accuracy=self._agreement(guessed, truth),
            concepts=tuple(found),
            suggested=tuple(dict.fromkeys(str(each.column) for each in notable)),
        )

    def strongest(self, name: str) -> Array:
        """The sample's places among the audited rows, from the one that shows the concept most."""
        order = self.values[:, self.head.names.index(name)].argsort(descending=True).numpy()
        audited = self.conceiver.dataset.audited.columns.index
        return np.asarray(audited.get_indexer(self.sample.rows.columns.index[order]))

    def _concept(self, place: int) -> Concept:
        head, own = self.head, self.parts[:, place].numpy()
        is_taught = place < len(head.taught)
        sides = [self.sample.decisions.positive == side for side in (1, 0)]
        if_positive, if_negative = (own[x].mean() if self._are_many(x) else None for x in sides)
        whole = self.conceiver.classifier.log_odds(self.sample.logits)
        return Concept(
            name=head.names[place],
            column=head.taught[place][0] if is_taught else None,
            reading=self._correlation(place) if is_taught else None,
            share=own.std() / (float(whole.std()) + 1e-9),
            if_positive=if_positive,
            if_negative=if_negative,
            place=published(head.drawn_at(place, self.values[:, place].std())),
        )

    def _correlation(self, place: int) -> float | None:
        """Of a taught concept with its column."""
        read, true = self.values[:, place].numpy(), self.labels[:, place].numpy()
        known = np.isfinite(true)
        if not self._are_many(true > 0, true < 1) or not (read[known].std() and true[known].std()):
            return None
        return float(np.corrcoef(read[known], true[known])[0, 1])

    def _agreement(self, decisions: Decisions, classes: Array | None) -> Estimate:
        if classes is None:
            return Estimate(reason="the table has no label")
        return self.resampler.rate(decisions.predicted == classes, self.everyone)

    def _are_many(self, *groups: Array) -> bool:
        return min(map(self.resampler.subjects_in, groups)) >= FEWEST_SUBJECTS


def is_notable(concept: Concept) -> bool:
    return concept.share > WORTH_A_TEST and (concept.reading or 0) > READABLE
