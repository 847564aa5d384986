"""The jobs, each readable from top to bottom."""

from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor, nn

from auditor.bias.assessment import Assessor
from auditor.bias.controls import measure_controls
from auditor.bias.graph_check import missing_edges
from auditor.bias.group_metrics import GroupTable
from auditor.bias.verdicts import overall_verdict
from auditor.classifier.decisions import Classifier, Decisions
from auditor.classifier.factory import load_classifier
from auditor.classifier.module import ModuleClassifier
from auditor.config import Config, ConfigSource, Model, load_config
from auditor.context import data_summary, gallery, provenance, warnings_about
from auditor.counterfactual.abduction import Generator
from auditor.counterfactual.export import EXPORTED, export_edits
from auditor.counterfactual.store import Store, erase
from auditor.data.dataset import Dataset, load_dataset
from auditor.data.encoding import Array
from auditor.data.levels import codes_in
from auditor.data.questions import resolve_tests
from auditor.device import Device, choose_device
from auditor.errors import InputError, suggestion
from auditor.files import output_folder
from auditor.progress import say, track
from auditor.report.pictures import Gallery
from auditor.report.render import REPORTED, require_pdf_support, write_annex, write_report
from auditor.results import ModelSummary, Results

Folder = Path | str
Pixels = Array | Tensor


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
    assessor = Assessor(dataset, before, classes, store.real_readings(), config.seed)
    findings, galleries = [], []
    with store.edits(tests) as all_edits:
        for test, edits in track(list(zip(tests, all_edits, strict=True)), "Measuring"):
            after = before.replacing(edits.rows, decide(edits.images)) if edits else before
            findings.append(assessor.assess(test, edits, after))
            if pictures and edits:
                galleries.append(gallery(test, dataset, edits, before, after, classes))

    groups = GroupTable(before, labels, settings.is_positive, assessor.resampler)
    missing = missing_edges(dataset.graph, dataset.fitting.attributes, dataset.fitting.subjects)
    results = Results(
        verdict=overall_verdict(findings),
        warnings=tuple(warnings_about(dataset, before, labels, missing)),
        tests=tuple(findings),
        controls=tuple(measure_controls(audited.images, decide, before, assessor.resampler)),
        overall=groups.overall(),
        group_metrics=tuple(groups.by_group(audited.columns.drop(columns=dataset.label or []))),
        judge=tuple(assessor.inspector.judge_errors()),
        missing_edges=tuple(missing),
        data=data_summary(config, dataset),
        model=ModelSummary(
            name=classifier.name,
            classes=tuple(classes),
            positive=tuple(map(str, settings.positive)),
            threshold=settings.threshold,
        ),
        provenance=provenance(config, classifier, store),
    )
    return results, galleries


def _labels(dataset: Dataset, settings: Model) -> Array | None:
    """Each audited row's true class, as an index of the model's outputs."""
    if not dataset.label:
        return None
    cells = dataset.audited.columns[dataset.label].astype(str)
    return np.asarray(codes_in(dataset.table, cells, settings.classes, "model.classes"))
