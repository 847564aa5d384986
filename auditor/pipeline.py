"""The jobs, each readable from top to bottom."""

from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from auditor.bias.assessment import Assessor
from auditor.bias.flips import measure_flips
from auditor.bias.graph_check import missing_edges
from auditor.bias.group_metrics import GroupTable
from auditor.bias.scoring import decide_real, score_changes
from auditor.bias.verdicts import overall_verdict
from auditor.classifier.classifier import Classifier
from auditor.classifier.formats.factory import AnyModel
from auditor.classifier.loading import load_classifier
from auditor.classifier.vetting import SAMPLE, doubts_about_accuracy
from auditor.config import Config, ConfigSource, load_config
from auditor.context import data_summary, gallery, provenance, warnings_about
from auditor.counterfactual.abduction import Generator
from auditor.counterfactual.export import EXPORTED, export_edits
from auditor.counterfactual.store import Store, erase, store_root
from auditor.data.dataset import load_dataset
from auditor.data.encoding import Array
from auditor.device import choose_device
from auditor.errors import InputError, suggestion
from auditor.files import output_folder
from auditor.progress import say, track
from auditor.report.pictures import Gallery
from auditor.report.render import NO_PANGO, REPORTED, can_write_pdf, write_annex, write_report
from auditor.results import Control, ModelSummary, Results

Folder = Path | str
Pixels = Array | Tensor


def audit(
    config: ConfigSource,
    out: Folder | None = None,
    *,
    model: AnyModel | None = None,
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

    def run() -> tuple[Results, list[Gallery]]:
        store = _store(config, table, images, cache, generator)
        sample = store.dataset.audited.some_images(SAMPLE)
        classifier = load_classifier(config, store.device, sample, model)
        return _audit(config, classifier, store, pictures)

    if out is None:
        return run()[0]
    if not can_write_pdf():
        say(f"Warning: {NO_PANGO}")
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
        tests = {each.name: each for each in store.dataset.tests}
        if test not in tests:
            raise InputError(f"There is no test named {test!r}. {suggestion(test, tests)}")
        with store.edits([tests[test]]) as (edits,):
            return export_edits(store.dataset, config, tests[test], edits, staged)


def clean(config: ConfigSource, *, cache: Folder | None = None) -> int:
    """Erase every fit and edit in the store, and return how many fits there were."""
    return erase(store_root(load_config(config), cache))


def _store(
    config: Config,
    table: pd.DataFrame | None,
    images: Pixels | None,
    cache: Folder | None,
    generator: Generator | None = None,
) -> Store:
    device, dataset = choose_device(), load_dataset(config, table=table, images=images)
    say(f"{len(dataset.fitting):,} rows to fit on and {len(dataset.audited):,} to audit ({device})")
    for reason, count in dataset.left_out.items():
        say(f"Left out {count:,}: {reason}")
    dataset.audited.images  # noqa: B018 - a corrupt image must stop the job before any fitting
    return Store(store_root(config, cache), dataset, config, device, generator)


def _audit(
    config: Config, classifier: Classifier, store: Store, pictures: bool
) -> tuple[Results, list[Gallery]]:
    dataset, audited, tests = store.dataset, store.dataset.audited, store.dataset.tests
    settings, classes = classifier.settings, classifier.classes
    labels, before = dataset.labels(audited, settings.classes), decide_real(classifier, audited)
    for doubt in doubts_about_accuracy(before, labels, settings):
        say(f"Warning: {doubt}")  # now, so that the user need not wait for the fit

    assessor = Assessor(dataset, before, classes, store.real_readings(), config.seed)
    findings, galleries = [], []
    with store.edits(tests) as all_edits:
        scored = score_changes(classifier, audited, before, all_edits)
        cases = list(zip(tests, all_edits, scored.edited, strict=True))
        for test, edits, after in track(cases, "Measuring"):
            findings.append(assessor.assess(test, edits, after))
            if pictures and edits:
                galleries.append(gallery(test, dataset, edits, before, after, classes))

    everyone = np.ones(len(audited), bool)
    controls = [
        Control(name=name, **dict(measure_flips(before, after, everyone, assessor.resampler)))
        for name, after in scored.controls.items()
    ]
    groups = GroupTable(before, labels, settings.is_positive, assessor.resampler)
    missing = missing_edges(dataset.graph, dataset.fitting.attributes, dataset.fitting.subjects)
    results = Results(
        verdict=overall_verdict(findings),
        warnings=tuple(warnings_about(dataset, settings, before, labels, missing)),
        tests=tuple(findings),
        controls=tuple(controls),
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
