"""The jobs, each readable from top to bottom."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from auditor.annex import make_annex, pictures_of
from auditor.bias.assessment import Assessor
from auditor.bias.checks import Inspector
from auditor.bias.flips import measure_flips
from auditor.bias.graph_check import missing_edges
from auditor.bias.group_metrics import GroupTable
from auditor.bias.scoring import decide_controls, decide_edits, decide_real
from auditor.bias.verdicts import overall_verdict
from auditor.classifier.classifier import Classifier
from auditor.classifier.formats.factory import AnyModel
from auditor.classifier.loading import load_classifier
from auditor.classifier.vetting import SAMPLE, doubts_about_accuracy
from auditor.config import Config, ConfigSource, Value, load_config
from auditor.context import data_summary, provenance, warnings_about
from auditor.counterfactual.abduction import Generator
from auditor.counterfactual.export import EXPORTED, export_edits
from auditor.counterfactual.store import Store, erase, store_root
from auditor.data.dataset import load_dataset
from auditor.data.encoding import Array
from auditor.data.person import find_person
from auditor.device import choose_device
from auditor.diagnostics.diagnose import Diagnostician
from auditor.diagnostics.individual import explain_person
from auditor.diagnostics.study import open_study
from auditor.errors import InputError, suggestion
from auditor.files import output_folder
from auditor.progress import say, track
from auditor.report.pictures import Annex
from auditor.report.render import (
    EXPLAINED,
    NO_PANGO,
    REPORTED,
    can_write_pdf,
    write_annex,
    write_explanation,
    write_report,
)
from auditor.results import Control, Explanation, ModelSummary, Results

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
    with _staging(out, REPORTED, overwrite) as staged:
        store = _store(config, table, images, cache, generator)
        results, annex = _audit(config, _classifier(config, store, model), store, pictures)
        if staged:
            results.save(staged / "results.json")
            write_report(results, staged, annex=pictures)
        if staged and annex:
            write_annex(results, annex, staged)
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


def explain(
    config: ConfigSource,
    image: Path | str,
    out: Folder | None = None,
    *,
    attributes: Mapping[str, Value] | None = None,
    model: AnyModel | None = None,
    table: pd.DataFrame | None = None,
    images: Pixels | None = None,
    generator: Generator | None = None,
    cache: Folder | None = None,
    overwrite: bool = False,
) -> Explanation:
    """Explain one decision to the person concerned, in a page that holds nobody else's data.

    `image` is a file, or a name in the table. `attributes` stand in for those in its row.
    """
    config = load_config(config)
    with _staging(out, EXPLAINED, overwrite) as staged:
        store = _store(config, table, images, cache, generator)
        person = find_person(store.dataset, config, image, attributes or {})
        classifier = _classifier(config, store, model)
        inspector = Inspector.of(store.dataset, store.real_readings(), config.seed)
        with open_study(store, inspector, config.diagnostics.rows) as study:
            found = explain_person(person, store, study, classifier, config.diagnostics)
        if staged:
            write_explanation(found.explanation, *pictures_of(found), staged)
    return found.explanation


def clean(config: ConfigSource, *, cache: Folder | None = None) -> int:
    """Erase every fit and edit in the store, and return how many fits there were."""
    return erase(store_root(load_config(config), cache))


def _staging(
    out: Folder | None, names: Sequence[str], overwrite: bool
) -> AbstractContextManager[Path | None]:
    if out is None:
        return nullcontext()
    if not can_write_pdf():
        say(f"Warning: {NO_PANGO}")
    return output_folder(Path(out), names, overwrite=overwrite)


def _classifier(config: Config, store: Store, model: AnyModel | None) -> Classifier:
    return load_classifier(config, store.device, store.dataset.audited.some_images(SAMPLE), model)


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
) -> tuple[Results, Annex | None]:
    dataset, audited, tests = store.dataset, store.dataset.audited, store.dataset.tests
    settings, classes = classifier.settings, classifier.classes
    labels, before = dataset.labels(audited, settings.classes), decide_real(classifier, audited)
    for doubt in doubts_about_accuracy(before, labels, settings):
        say(f"Warning: {doubt}")  # now, so that the user need not wait for the fit

    assessor = Assessor(dataset, before, classes, store.real_readings(), config.seed)
    diagnostician = Diagnostician(store, classifier, assessor.inspector, before, config.diagnostics)
    with store.edits(tests) as all_edits, diagnostician:
        afters = decide_edits(classifier, audited, before, all_edits)
        cases = list(zip(tests, all_edits, afters, strict=True))
        findings = [assessor.assess(*case) for case in track(cases, "Measuring")]
        diagnostics = diagnostician.diagnose(all_edits)
        annex = make_annex(diagnostician, cases) if pictures else None

    everyone = np.ones(len(audited), bool)
    controls = [
        Control(name=name, **dict(measure_flips(before, after, everyone, assessor.resampler)))
        for name, after in decide_controls(classifier, audited).items()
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
        diagnostics=diagnostics,
        data=data_summary(config, dataset),
        model=ModelSummary(
            name=classifier.name,
            classes=tuple(classes),
            positive=tuple(map(str, settings.positive)),
            threshold=settings.threshold,
        ),
        provenance=provenance(config, classifier, store),
    )
    return results, annex
