"""The audit, from top to bottom."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from auditor import team
from auditor.bias.assessment import Assessor
from auditor.bias.flips import measure_flips
from auditor.bias.graph_check import missing_edges
from auditor.bias.group_metrics import GroupTable
from auditor.bias.scoring import decide_controls, decide_edits, decide_real
from auditor.bias.verdicts import overall_verdict
from auditor.classifier.classifier import Classifier
from auditor.classifier.formats.factory import AnyModel
from auditor.classifier.vetting import doubts_about_accuracy
from auditor.config import Config, ConfigSource, load_config
from auditor.config.sections import Extra
from auditor.config.writing import with_extras
from auditor.counterfactual.abduction import Generator
from auditor.counterfactual.store import Store
from auditor.diagnostics.diagnose import Diagnostician
from auditor.pipeline.annex import make_annex
from auditor.pipeline.context import (
    data_summary,
    provenance,
    retraining_of,
    suspect_flips,
    warnings_about,
)
from auditor.pipeline.extras import contradictions, run_extras
from auditor.pipeline.opening import Pixels, open_classifier, open_store
from auditor.pipeline.reporting import Folder, staging
from auditor.progress import say, track
from auditor.report.render import REPORTED, write_annex, write_report
from auditor.results import Annex, Control, ModelSummary, Results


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
    extras: Sequence[Extra] = (),
    overwrite: bool = False,
) -> Results:
    """Audit a classifier, fitting what is missing, and write the results and report to `out`.

    `model`, `table`, `images` (uint8, one per row of the table) and `generator` each stand in for
    what the config names. `extras` add to its further methods.
    """
    config = with_extras(load_config(config), extras)
    with team.held_by_leader(staging(out, REPORTED, overwrite)) as folder:
        staged = folder if team.leads() else None
        store = open_store(config, table, images, cache, generator)
        results, annex = run_audit(
            config, open_classifier(config, store, model), store, pictures and bool(staged)
        )
        if staged:
            results.save(staged / "results.json")
            write_report(staged / "results.json", staged, annex=pictures)
        if staged and annex:
            write_annex(results, annex, staged)
    return results


def run_audit(
    config: Config,
    classifier: Classifier,
    store: Store,
    pictures: bool = False,
    trained_against: Results | None = None,
) -> tuple[Results, Annex | None]:
    """`trained_against` is the audit of the model before it was retrained on this store's edits."""
    dataset, audited, tests = store.dataset, store.dataset.audited, store.dataset.tests
    settings, classes = classifier.settings, classifier.classes
    labels, before = dataset.labels(audited, settings.classes), decide_real(classifier, audited)
    for doubt in (doubts := [*doubts_about_accuracy(before, labels, settings)]):
        say(f"Warning: {doubt}")  # now, so that the user need not wait for the fit

    mitigation = retraining_of(classifier)
    removed = suspect_flips(trained_against, mitigation, store)
    assessor = Assessor(dataset, before, classes, store.real_readings(), config.seed)
    diagnostician = Diagnostician(store, classifier, assessor.inspector, before, config.diagnostics)
    with store.edits(tests) as all_edits, diagnostician:
        afters = decide_edits(classifier, audited, before, all_edits)
        cases = list(zip(tests, all_edits, afters, strict=True))
        findings = [
            assessor.assess(*case, removed.get(case[0].name, 0))
            for case in track(cases, "Measuring")
        ]
        diagnostics = diagnostician.diagnose(all_edits)
        extras, shown = run_extras(config, diagnostician, assessor, findings, mitigation)
        annex = make_annex(diagnostician, cases, shown) if pictures else None

    everyone = np.ones(len(audited), bool)
    controls = [
        Control(name=name, **dict(measure_flips(before, after, everyone, assessor.resampler)))
        for name, after in decide_controls(classifier, audited).items()
    ]
    groups = GroupTable(before, labels, settings.is_positive, assessor.resampler)
    missing = missing_edges(dataset.graph, dataset.fitting.attributes, dataset.fitting.subjects)
    results = Results(
        verdict=overall_verdict(findings),
        warnings=(*doubts, *contradictions(extras), *warnings_about(dataset, missing)),
        tests=tuple(findings),
        controls=tuple(controls),
        overall=groups.overall(),
        group_metrics=tuple(groups.by_group(audited.columns.drop(columns=dataset.label or []))),
        judge=tuple(assessor.inspector.judge_errors()),
        missing_edges=tuple(missing),
        diagnostics=diagnostics,
        extras=extras,
        mitigation=mitigation,
        data=data_summary(config, dataset),
        model=ModelSummary(
            name=classifier.name,
            classes=tuple(classes),
            positive=tuple(map(str, settings.positive)),
            threshold=settings.threshold,
        ),
        declarations=config.declarations.model_dump(exclude_defaults=True),
        provenance=provenance(config, classifier, store),
    )
    return results, annex
