"""What goes with the tests' figures: warnings, what was audited, provenance and pictures."""

from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version

import pandas as pd
from torch import Tensor

from auditor.classifier.decisions import Classifier, Decisions
from auditor.config import Config, Test
from auditor.counterfactual.edits import Edits
from auditor.counterfactual.store import Store
from auditor.data.dataset import Dataset
from auditor.data.encoding import Array
from auditor.data.graph import causal_order
from auditor.errors import listing
from auditor.files import digest
from auditor.report.pictures import Gallery, Picture, choose_pairs
from auditor.results import DataSummary, MissingEdge, Node, Provenance

LOW_ACCURACY = 0.05  # less than this above guessing


def warnings_about(
    dataset: Dataset, decisions: Decisions, labels: Array | None, missing: list[MissingEdge]
) -> Iterator[str]:
    if labels is None:
        yield (
            "The table has no label, so an edit may also change the true class, and nothing checks "
            "that. Name it as data.label if it is known."
        )
    else:
        recalls = pd.Series(decisions.predicted == labels).groupby(labels).mean()
        if len(recalls) > 1 and recalls.mean() < 1 / len(recalls) + LOW_ACCURACY:
            yield (
                f"The model's balanced accuracy is {recalls.mean():.0%}, and guessing gives "
                f"{1 / len(recalls):.0%}. Check the order of its classes and its normalisation."
            )
    if missing:
        pairs = listing((" with ".join(edge.attributes) for edge in missing), 3)
        yield (
            f"The table shows dependencies that the graph leaves out: {pairs}. An edit holds the "
            "other attribute fixed; if one causes the other, add it as a parent."
        )
    for reason, count in dataset.left_out.items():
        yield f"Rows left out ({reason}): {count:,}."


def data_summary(config: Config, dataset: Dataset) -> DataSummary:
    graph = [
        Node(
            name=name,
            kind="label" if name == dataset.label else str(config.attributes[name].kind),
            parents=tuple(dataset.graph.predecessors(name)),
        )
        for name in causal_order(dataset.graph)
    ]
    return DataSummary(
        fitting_rows=len(dataset.fitting),
        audited_rows=len(dataset.audited),
        audited_subjects=len(set(dataset.audited.subjects)),
        left_out=dataset.left_out,
        image_shape=dataset.audited.source.shape,
        label=dataset.label,
        hold_label=config.data.hold_label,
        graph=tuple(graph),
    )


def provenance(config: Config, classifier: Classifier, store: Store) -> Provenance:
    paths = {"data": {"images", "table"}, "model": {"weights"}}
    return Provenance(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        seed=config.seed,
        effort=config.generator.effort,
        device=str(store.device),
        store=str(store.folder),
        hashes={
            "model": classifier.digest,
            "data": store.dataset.digest,
            "config": digest(config.model_dump(mode="json", exclude=paths)),
            "generator": store.generator_digest(),
        },
        versions={name: version(name) for name in ("counterfactual-auditor", "torch", "numpy")},
    )


def gallery(
    test: Test,
    dataset: Dataset,
    edits: Edits,
    before: Decisions,
    after: Decisions,
    classes: list[str],
) -> Gallery:
    slots = edits.eligible(test, dataset.audited)
    rows = edits.rows[slots]

    def picture(images: Tensor, place: int, decisions: Decisions, row: int) -> Picture:
        return Picture(
            images[place].numpy(), classes[decisions.predicted[row]], decisions.score[row]
        )

    def pairs(chosen: Array) -> list[tuple[Picture, Picture]]:
        return [
            (
                picture(dataset.audited.images, row, before, row),
                picture(edits.images, slot, after, row),
            )
            for slot, row in zip(slots[chosen], rows[chosen], strict=True)
        ]

    typical, strongest = choose_pairs(
        (after.score - before.score)[rows], (after.positive != before.positive)[rows]
    )
    return Gallery(test.name, pairs(typical), pairs(strongest))
