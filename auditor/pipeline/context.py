"""What goes with the tests' figures: warnings, what was audited and provenance."""

from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version

from auditor.classifier.classifier import Classifier
from auditor.classifier.understudy import doubt
from auditor.config import Config
from auditor.counterfactual.store import Store
from auditor.data.dataset import Dataset
from auditor.data.doubts import doubts_about
from auditor.data.graph import causal_order
from auditor.errors import InputError, listing
from auditor.files import digest, file_digest
from auditor.results import DataSummary, MissingEdge, Node, Provenance, Results, Retraining


def warnings_about(dataset: Dataset, missing: list[MissingEdge]) -> Iterator[str]:
    yield from doubts_about(dataset, names_rows=False)
    if missing:
        pairs = listing((" with ".join(edge.attributes) for edge in missing), 3)
        yield (
            f"The table shows dependencies that the graph leaves out: {pairs}. An edit holds the "
            "other attribute fixed; if one causes the other, add it as a parent."
        )


def retraining_of(classifier: Classifier) -> Retraining | None:
    """The record of how the model was made, if the config names one."""
    if not (path := classifier.settings.record):
        return None
    record = Retraining.load(path)
    if not record.comparison or record.comparison.after.model_hash != classifier.digest:
        raise InputError(f"{path} is the record of another model. Remove model.record.")
    return record


def suspect_flips(
    before: Results | None, record: Retraining | None, store: Store
) -> dict[str, float]:
    """By test, the flips of a model that was then retrained on this very generator's edits."""
    if before:
        return {test.name: test.flip_rate.estimate or 0 for test in before.tests}
    if not record or not record.comparison or not record.penalty:
        return {}
    store.fit()
    if record.hashes["generator"] != store.generator_digest():
        return {}
    flips = {x.name: x.before.flip_rate.estimate or 0 for x in record.comparison.tests if x.before}
    return {test.name: flips.get(test.name, max(flips.values())) for test in store.dataset.tests}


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
        image_shape=dataset.audited.shape,
        is_reframed=not dataset.audited.source.frame.is_native,
        label=dataset.label,
        hold_label=config.data.hold_label,
        has_priors=bool(config.priors),
        graph=tuple(graph),
    )


def provenance(config: Config, classifier: Classifier, store: Store) -> Provenance:
    paths = {"data": {"images", "table"}, "model": {"weights", "path", "code", "record"}}
    return Provenance(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        seed=config.seed,
        generator_seed=store.seed,
        effort=config.generator.effort,
        network=store.network,
        device=str(store.device),
        rechecked_within=doubt(classifier.errors) if classifier.understudy else None,
        store=str(store.folder),
        hashes={
            "model": classifier.digest,
            "data": store.dataset.digest,
            "config": digest(config.model_dump(mode="json", exclude=paths)),
            "generator": store.generator_digest(),
        },
        model_files={file.name: file_digest(file) for file in classifier.network.files},
        versions={name: version(name) for name in ("counterfactual-auditor", "torch", "numpy")},
    )
