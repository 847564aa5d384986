"""A classifier's concepts: fitting them, and reading what they say of it and of one image."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from auditor.bias.resampling import FEWEST_SUBJECTS, TOO_FEW, Resampler, interval
from auditor.bias.scoring import probabilities_of
from auditor.classifier.classifier import Classifier
from auditor.classifier.decisions import Decisions
from auditor.classifier.inside.layer import NoGradient, find_layer
from auditor.config import Config
from auditor.data.dataset import Dataset
from auditor.data.encoding import Array
from auditor.data.images import Pictures
from auditor.data.rows import Rows
from auditor.device import CPU, repeatable
from auditor.diagnostics.attention import published
from auditor.errors import InputError
from auditor.extras.concept_head import ConceptHead
from auditor.extras.concept_labels import concept_labels
from auditor.results import Concept, Concepts, Estimate, Retraining
from auditor.training import train

FILE = "concepts.safetensors"
FITTED_ROWS, READ_ROWS, STEPS = 3000, 1000, 500
FEATURES = 1024  # a layer with fewer channels also keeps where they are active
READABLE, WORTH_A_TEST = 0.3, 0.15


@dataclass(frozen=True)
class Sample:
    rows: Rows
    features: Tensor
    logits: Tensor
    decisions: Decisions
    truth: Array | None


class Conceiver:
    """Refuses a model whose layers cannot be read."""

    def __init__(self, classifier: Classifier, dataset: Dataset, config: Config) -> None:
        self.classifier, self.dataset, self.seed = classifier, dataset, config.seed
        self.settings, self.labels = config.extras, concept_labels(dataset, config)
        inputs = next(classifier.prepared(dataset.audited.some_images(4)))
        try:
            self.layer = find_layer(
                classifier, inputs, self.classifier.evidence, config.diagnostics.layer
            )
        except NoGradient as error:
            raise InputError(f"{classifier.name} can have no concepts, since {error}.") from error

    def head(self, record: Retraining | None) -> tuple[ConceptHead, bool]:
        """The one that was trained with the model, or else a post-hoc one; and which it is."""
        path = self.classifier.settings.record
        if path and record and record.concepts and record.concepts.is_ante_hoc:
            if record.concepts.layer != self.layer.name:
                raise InputError(
                    f"The model's concepts were trained on the layer {record.concepts.layer}. "
                    "Put diagnostics.layer back as it was."
                )
            return ConceptHead.load(path.with_name(FILE)), True
        sample = self.sample(self.dataset.fitting, FITTED_ROWS)
        return self.settled(self.fitted(sample), sample), False

    def fitted(self, sample: Sample) -> ConceptHead:
        """On the frozen model."""
        rows, rng = sample.rows, torch.Generator().manual_seed(self.seed)
        taught = list(self.labels) if self.settings.supervised_concepts else []
        sizes = sample.features.shape[1], sample.logits.shape[1], rows.shape[0]
        with repeatable(self.seed):
            head = ConceptHead(*sizes, taught, self.settings.free_concepts)
        head.scale_to(sample.features, sample.logits)
        labels = self.labels_of(head, rows)

        def loss() -> Tensor:
            drawn = torch.randint(len(rows), (64,), generator=rng)
            given = (each[drawn] for each in (sample.features, sample.logits, rows.images, labels))
            return head.loss(*given)

        train(head, loss, steps=STEPS, device=CPU, title="Fitting concepts")
        return head

    def settled(self, head: ConceptHead, sample: Sample) -> ConceptHead:
        truth = np.zeros(len(sample.rows), int) if sample.truth is None else sample.truth
        head.cpu().settle(sample.features, sample.logits, torch.tensor(truth))
        return head

    def sample(self, side: Rows, count: int) -> Sample:
        rows, settings = side.only(side.sample(count, self.seed)), self.classifier.settings
        features = torch.cat([self.features(part.images) for part in rows.originals()])
        chances = probabilities_of(self.classifier, rows)
        logits = torch.tensor(np.log(chances.clip(1e-12))).float()
        truth = self.dataset.labels(rows, settings.classes)
        return Sample(rows, features, logits, Decisions.of(chances, settings), truth)

    def features(self, images: Pictures) -> Tensor:
        parts = self.classifier.prepared(images)
        return torch.cat(
            [pooled(self.layer.read(each, self.classifier.evidence)[0]) for each in parts]
        )

    def labels_of(self, head: ConceptHead, rows: Rows) -> Tensor:
        found = self.labels.loc[rows.columns.index]
        columns = [found.get(tuple(key), pd.Series(np.nan, found.index)) for key in head.taught]
        return torch.tensor(np.reshape(columns, (-1, len(rows))).T).float()

    @torch.no_grad()
    def contributions(self, head: ConceptHead, features: Tensor, marked: list[bool]) -> Tensor:
        """(N, concepts): to the marked classes' logits over the others', against a mean image's."""
        sides, weights = (
            torch.tensor(marked),
            head.surrogate_exit.weight * head.logit_variance.sqrt(),
        )
        slopes = weights[sides].mean(0) - weights[~sides].mean(0)
        return torch.as_tensor((head(features) - head.average) * slopes)

    @torch.no_grad()
    def read(self, head: ConceptHead, is_ante_hoc: bool) -> tuple[Concepts, dict[str, Array]]:
        """On a sample of the audited rows; with those that show each concept most."""
        sample, settings = self.sample(self.dataset.audited, READ_ROWS), self.classifier.settings
        rows, values, decided = sample.rows, head(sample.features), sample.decisions
        guessed = Decisions.of(head.surrogate(values).softmax(1).numpy(), settings).predicted
        parts = self.contributions(head, sample.features, settings.is_positive).numpy()
        whole, labels = self.classifier.log_odds(sample.logits), self.labels_of(head, rows)
        resampler = Resampler(rows.clusters, self.seed)

        def are_many(*groups: Array) -> bool:
            return min(map(resampler.subjects_in, groups)) >= FEWEST_SUBJECTS

        if not are_many(decided.positive >= 0):
            return Concepts(is_ante_hoc=is_ante_hoc, layer=self.layer.name, reason=TOO_FEW), {}

        def reading(read: Array, true: Array) -> float | None:
            known = np.isfinite(true)
            if not are_many(true > 0, true < 1) or not (read[known].std() and true[known].std()):
                return None
            return float(np.corrcoef(read[known], true[known])[0, 1])

        def share(first: Array, second: Array | None) -> Estimate:
            if second is None:
                return Estimate(reason="the table has no label")
            same = 1 * (first == second)
            return interval(same.mean(), resampler.shares(same, same >= 0, 2)[1], 0)

        def concept(place: int, name: str) -> Concept:
            is_taught, own = place < len(head.taught), parts[:, place]
            sides = [decided.positive == side for side in (1, 0)]
            means = [own[x].mean() if are_many(x) else None for x in sides]
            return Concept(
                name=name,
                column=head.taught[place][0] if is_taught else None,
                reading=reading(values[:, place].numpy(), labels[:, place].numpy())
                if is_taught
                else None,
                share=own.std() / (float(whole.std()) + 1e-9),
                if_positive=means[0],
                if_negative=means[1],
                place=published(head.drawn_at(place, values.std(0)[place])),
            )

        found = sorted(map(concept, range(len(head.names)), head.names), key=lambda x: -x.share)
        tested = {name for test in self.dataset.tests for name in test.acted_on}
        notable = (each for each in found if is_notable(each) and each.column not in tested)
        part = Concepts(
            n=len(rows),
            is_ante_hoc=is_ante_hoc,
            layer=self.layer.name,
            fidelity=share(guessed, decided.predicted),
            accuracy=share(decided.predicted, sample.truth),
            surrogate_accuracy=share(guessed, sample.truth),
            concepts=tuple(found),
            suggested=tuple(dict.fromkeys(str(each.column) for each in notable)),
        )
        places = self.dataset.audited.columns.index.get_indexer(rows.columns.index)
        return part, dict(zip(head.names, places[values.argsort(0, True).T.numpy()], strict=True))


def pooled(activations: Tensor) -> Tensor:
    side = int(np.clip((FEATURES / activations.shape[1]) ** 0.5, 1, 4))
    return F.adaptive_avg_pool2d(activations.float(), side).flatten(1)


def is_notable(concept: Concept) -> bool:
    return concept.share > WORTH_A_TEST and (concept.reading or 0) > READABLE
