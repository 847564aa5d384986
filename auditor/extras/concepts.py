"""Fitting concepts to a classifier's features."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from auditor.classifier.classifier import Classifier
from auditor.classifier.decisions import Decisions
from auditor.classifier.inside.layer import NoGradient, find_layer
from auditor.classifier.outputs import as_probabilities
from auditor.config import Config
from auditor.data.dataset import Dataset
from auditor.data.encoding import Array
from auditor.data.images import Pictures
from auditor.data.rows import Rows
from auditor.device import CPU, repeatable
from auditor.errors import InputError
from auditor.extras.concept_head import ConceptHead
from auditor.extras.concept_labels import concept_labels
from auditor.results import Retraining
from auditor.training import train

FILE = "concepts.safetensors"
FITTED_ROWS, STEPS = 3000, 500
FEATURES = 1024  # a layer with fewer channels also keeps where they are active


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
        parts = zip(*(self.look(part.images) for part in rows.originals()), strict=True)
        features, outputs = map(torch.cat, parts)
        chances = as_probabilities(outputs.double(), settings, self.classifier.name).numpy()
        logits = torch.tensor(np.log(chances.clip(1e-12))).float()
        truth = self.dataset.labels(rows, settings.classes)
        return Sample(rows, features, logits, Decisions.of(chances, settings), truth)

    def look(self, images: Pictures) -> tuple[Tensor, Tensor]:
        """The layer's pooled features, and the model's outputs."""
        seen = map(self.layer.look, self.classifier.prepared(images))
        features, outputs = zip(*((pooled(maps), each) for maps, each in seen), strict=True)
        return torch.cat(features), torch.cat(outputs)

    def labels_of(self, head: ConceptHead, rows: Rows) -> Tensor:
        found = self.labels.loc[rows.columns.index]
        columns = [found.get(tuple(key), pd.Series(np.nan, found.index)) for key in head.taught]
        return torch.tensor(np.reshape(columns, (-1, len(rows))).T).float()


def pooled(activations: Tensor) -> Tensor:
    side = int(np.clip((FEATURES / activations.shape[1]) ** 0.5, 1, 4))
    return F.adaptive_avg_pool2d(activations.float(), side).flatten(1)
