"""The jobs, each readable from top to bottom."""

from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor, nn

from auditor.bias.assessment import Assessor
from auditor.bias.graph_check import missing_edges
from auditor.bias.group_metrics import GroupTable
from auditor.bias.verdicts import overall_verdict
from auditor.classifier.decisions import Classifier, Decisions
from auditor.classifier.factory import load_classifier
from auditor.classifier.module import ModuleClassifier
from auditor.config import Config, ConfigSource, Model, Test, load_config
from auditor.counterfactual.abduction import Generator
from auditor.counterfactual.edits import Edits
from auditor.counterfactual.export import EXPORTED, export_edits
from auditor.counterfactual.store import Store, erase
from auditor.data.dataset import Dataset, load_dataset
from auditor.data.encoding import Array
from auditor.data.graph import causal_order
from auditor.data.levels import codes_in
from auditor.data.questions import matches, resolve_tests
from auditor.device import Device, choose_device
from auditor.errors import InputError, listing, suggestion
from auditor.files import digest, output_folder
from auditor.progress import say, track
from auditor.report.pictures import Gallery, Picture, choose_pairs
from auditor.report.render import REPORTED, require_pdf_support, write_annex, write_report
from auditor.results import DataSummary, MissingEdge, ModelSummary, Node, Provenance, Results

Folder = Path | str
Pixels = Array | Tensor
LOW_ACCURACY = 0.05  # less than this above guessing


def audit(
    config: ConfigSource,
    out: Folder | None = None,
    *,
    model: nn.Module | None = None,
    table: pd.DataFrame | None = None,
    images: Pixels | None = None,
    generator: Generator | None = None,
    cache: Folder | None = None,
    pictures: bool = False,
    overwrite: bool = False,
) -> Results:
    """Audit a classifier, fitting what is missing, and write the results and report to `out`.

    `model`, `table`, `images` (uint8, one per row of the table) and `generator` each stand in for
    what the config names.
    """
    config = load_config(config)
    if config.model is None:
        raise InputError("The configuration has no [model]. Add one, with classes and positive.")
    settings = config.model

    def run() -> tuple[Results, list[Gallery]]:
        store = _store(config, table, images, cache, generator)
        classifier = _classifier(config, settings, model, store.dataset, store.device)
        return _audit(config, settings, classifier, store, pictures)

    if out is None:
        return run()[0]
    require_pdf_support()
    with output_folder(Path(out), REPORTED, overwrite=overwrite) as staged:
        results, galleries = run()
        results.save(staged / "results.json")
        write_report(results, staged, annex=pictures)
        if pictures:
            write_annex(results, galleries, staged)
    return results


def fit(
    config: ConfigSource,
    *,
    table: pd.DataFrame | None = None,
    images: Pixels | None = None,
    cache: Folder | None = None,
) -> Store:
    """Fit the counterfactual model unless it is stored. The result's `model` holds its pieces."""
    store = _store(load_config(config), table, images, cache)
    store.fit()
    return store


def generate(
    config: ConfigSource,
    test: str,
    out: Folder,
    *,
    table: pd.DataFrame | None = None,
    images: Pixels | None = None,
    cache: Folder | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Export one test's counterfactuals as PNG files with labels.csv, and return that table."""
    config = load_config(config)
    with output_folder(Path(out), EXPORTED, overwrite=overwrite) as staged:
        store = _store(config, table, images, cache)
        tests = {each.name: each for each in resolve_tests(config.tests, store.dataset)}
        if test not in tests:
            raise InputError(f"There is no test named {test!r}. {suggestion(test, tests)}")
        with store.edits([tests[test]]) as (edits,):
            return export_edits(store.dataset, config, tests[test], edits, staged)


def clean(config: ConfigSource, *, cache: Folder | None = None) -> int:
    """Erase every fit and edit in the store, and return how many fits there were."""
    return erase(_root(load_config(config), cache))


def _root(config: Config, cache: Folder | None) -> Path:
    return Path(cache) if cache else config.folder / "models"


def _store(
    config: Config,
    table: pd.DataFrame | None,
    images: Pixels | None,
    cache: Folder | None,
    generator: Generator | None = None,
) -> Store:
    device, dataset = choose_device(), load_dataset(config, table=table, images=images)
    resolve_tests(config.tests, dataset)
    say(f"{len(dataset.fitting):,} rows to fit on and {len(dataset.audited):,} to audit ({device})")
    for reason, count in dataset.left_out.items():
        say(f"Left out {count:,}: {reason}")
    dataset.audited.images  # noqa: B018 - a corrupt image must stop the job before any fitting
    return Store(_root(config, cache), dataset, config, device, generator)


def _classifier(
    config: Config, settings: Model, module: nn.Module | None, dataset: Dataset, device: Device
) -> Classifier:
    if module is None:
        classifier = load_classifier(settings, config.folder, device)
    else:
        classifier = ModuleClassifier(module, settings, type(module).__name__)
    classifier.check(dataset.audited.images[:4])
    return classifier


def _audit(
    config: Config, settings: Model, classifier: Classifier, store: Store, pictures: bool
) -> tuple[Results, list[Gallery]]:
    dataset, audited = store.dataset, store.dataset.audited
    tests, labels = resolve_tests(config.tests, dataset), _labels(dataset, settings)
    classes = [str(name) for name in settings.classes]

    def decide(images: Tensor) -> Decisions:
        return Decisions.of(classifier.probabilities(images), settings)

    before = decide(audited.images)
    assessor = Assessor(dataset, decide, before, classes, store.real_readings(), config.seed)
    findings, galleries = [], []
    with store.edits(tests) as all_edits:
        for test, edits in track(list(zip(tests, all_edits, strict=True)), "Measuring"):
            after = before.replacing(edits.rows, decide(edits.images)) if edits else before
            findings.append(assessor.assess(test, edits, after))
            if pictures and edits:
                galleries.append(_gallery(test, dataset, edits, before, after, classes))

    groups = GroupTable(before, labels, settings.is_positive, assessor.resampler)
    missing = missing_edges(dataset.graph, dataset.fitting.attributes, dataset.fitting.subjects)
    results = Results(
        verdict=overall_verdict(findings),
        warnings=tuple(_warnings(dataset, before, labels, missing)),
        tests=tuple(findings),
        controls=tuple(assessor.controls()),
        overall=groups.overall(),
        group_metrics=tuple(groups.by_group(audited.columns.drop(columns=dataset.label or []))),
        judge=tuple(assessor.inspector.judge_errors()),
        missing_edges=tuple(missing),
        data=_data_summary(config, dataset),
        model=ModelSummary(
            name=classifier.name,
            classes=tuple(classes),
            positive=tuple(map(str, settings.positive)),
            threshold=settings.threshold,
        ),
        provenance=_provenance(config, classifier, store),
    )
    return results, galleries


def _labels(dataset: Dataset, settings: Model) -> Array | None:
    """Each audited row's true class, as an index of the model's outputs."""
    if not dataset.label:
        return None
    cells = dataset.audited.columns[dataset.label].astype(str)
    return np.asarray(codes_in(dataset.table, cells, settings.classes, "model.classes"))


def _gallery(
    test: Test,
    dataset: Dataset,
    edits: Edits,
    before: Decisions,
    after: Decisions,
    classes: list[str],
) -> Gallery:
    slots = np.flatnonzero(matches(test, dataset.audited.columns)[edits.rows])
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


def _warnings(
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
        pairs = listing((" and ".join(edge.attributes) for edge in missing), 3)
        yield (
            f"The table shows dependencies that the graph leaves out: {pairs}. An edit holds the "
            "other attribute fixed; if one causes the other, add it as a parent."
        )
    for reason, count in dataset.left_out.items():
        yield f"Rows left out ({reason}): {count:,}."


def _data_summary(config: Config, dataset: Dataset) -> DataSummary:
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


def _provenance(config: Config, classifier: Classifier, store: Store) -> Provenance:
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
