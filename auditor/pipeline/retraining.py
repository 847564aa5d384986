"""Retraining, between an audit before and an audit after."""

import copy
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from torch import nn

from auditor import team
from auditor.bias.resampling import Resampler, interval
from auditor.bias.scoring import decide_real
from auditor.checkpoints import Checkpoint
from auditor.classifier.classifier import Classifier
from auditor.classifier.vetting import SAMPLE
from auditor.config import Config, ConfigSource, Test, load_config
from auditor.config.sections import Extra
from auditor.config.writing import config_text, with_entries, with_extras
from auditor.counterfactual.abduction import Generator
from auditor.counterfactual.store import Store
from auditor.errors import InputError
from auditor.extras.concepts import Conceiver
from auditor.files import digest, scratch
from auditor.mitigation.ante_hoc import add_concepts
from auditor.mitigation.lessons import Lessons, open_lessons
from auditor.mitigation.search import Found, search
from auditor.mitigation.student import Student
from auditor.mitigation.weights import independence_weights
from auditor.pipeline.auditing import run_audit
from auditor.pipeline.opening import Pixels, open_classifier, open_store
from auditor.pipeline.reporting import Folder, staging
from auditor.report.comparison import compare_results
from auditor.report.render import RETRAINED, write_retraining
from auditor.results import Estimate, FigurePair, Results, Retraining


def retrain(
    config: ConfigSource,
    out: Folder,
    *,
    tests: Sequence[str] = (),
    budget: float | None = None,
    method: Literal["counterfactuals", "reweighting"] | None = None,
    fresh_generator: bool = False,
    extras: Sequence[Extra] = (),
    model: nn.Module | None = None,
    table: pd.DataFrame | None = None,
    images: Pixels | None = None,
    generator: Generator | None = None,
    cache: Folder | None = None,
    overwrite: bool = False,
) -> Retraining:
    """Fine-tune a copy of the classifier against the named tests, or else the failing ones.

    `out` gets the model, an audit.toml for it, and the before/after report. With
    `fresh_generator`, both audits use a second generator, which takes the time of a fit.
    """
    config = with_entries(load_config(config), retrain={"budget": budget, "method": method})
    use = with_extras(config, extras).extras.use
    _refuse_replacing_inputs(config, Path(out))
    with team.held_by_leader(staging(out, RETRAINED, overwrite)) as folder, scratch(None) as spare:
        staged = folder if team.leads() else spare
        assert staged
        store = open_store(config, table, images, cache, generator)
        named = [store.dataset.test_named(name) for name in dict.fromkeys(tests)]
        original = open_classifier(config, store, model)
        twin = open_classifier(config, store, copy.deepcopy(model))
        student = Student(twin, store.device, store.dataset.audited.some_images(SAMPLE))
        conceiver = Conceiver(twin, store.dataset, config) if "concepts" in use else None
        successor = with_entries(
            config, generator={"seed": (store.seed + 1) % 2**31, "network": store.network}
        )
        second = Store(store.root, store.dataset, successor, store.device)

        def audited(classifier: Classifier, trained_against: Results | None = None) -> Results:
            # Only the distances from priors need the diagnostics.
            diagnostics = {"enabled": bool(config.priors)}
            opinion = {"use": ["vae"] * ("vae" in use and classifier is not twin)}
            brief = with_entries(config, diagnostics=diagnostics, extras=opinion)
            referee, suspect = (second, None) if fresh_generator else (store, trained_against)
            return run_audit(brief, classifier, referee, trained_against=suspect)[0]

        before = audited(original)
        _save(before, staged / "before")
        covered = named or _failing(before, store, bool(conceiver))
        key = digest(original.digest, *(x.model_dump(mode="json") for x in (config, *covered)))
        with (
            open_lessons(store, config, original, covered) as lessons,
            store.workplace(key) as work,
        ):
            found = search(student, lessons, config.retrain, config.seed, Checkpoint(work))
            record = _record(config, before, covered, lessons, found, store, fresh_generator)
            if found.state:
                student.take(found.baseline)
                baseline = audited(twin)
                student.take(found.state)
                if conceiver:
                    record = add_concepts(
                        student, conceiver, lessons, record, Checkpoint(work), staged
                    )
                entries = twin.network.saved_in(staged)
                # Loaded as its users will load it, which proves that it is a replacement.
                in_memory = None if model is None else student.module
                retrained = open_classifier(with_entries(config, model=entries), store, in_memory)
                after = audited(retrained, before if record.penalty else None)
                opinions = tuple(x.extras.second_opinion for x in (before, after) if x.extras)
                outcome = {
                    "comparison": compare_results(before, after),
                    "baseline": compare_results(before, baseline),
                    "balanced": _balanced(store, lessons, original, retrained),
                    "second_opinions": opinions or None,
                }
                record = record.model_copy(update=outcome)
                _save(after.model_copy(update={"mitigation": record}), staged / "after")
                successor = with_entries(
                    successor, model=entries | {"record": staged / RETRAINED[0]}
                )
                (staged / "audit.toml").write_bytes(
                    config_text(successor, staged, Path(out)).encode()
                )
            record.save(staged / RETRAINED[0])
            team.by_leader(write_retraining)(record, staged)
    return record


def _record(
    config: Config,
    before: Results,
    covered: list[Test],
    lessons: Lessons,
    found: Found,
    store: Store,
    has_fresh_generator: bool,
) -> Retraining:
    return Retraining(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        original=before.model.name,
        method=config.retrain.method,
        tests=tuple(test.name for test in covered),
        priors=tuple(prior.attribute for prior in config.priors),
        budget=config.retrain.budget,
        has_label=lessons.has_label,
        training_rows=(~lessons.is_validation).sum(),
        paired_rows=(~lessons.is_validation[: len(lessons.paired)]).sum(),
        validation_rows=lessons.is_validation.sum(),
        steps=found.steps,
        seed=config.seed,
        trials=found.trials,
        penalty=found.chosen.penalty if found.chosen else None,
        has_fresh_generator=has_fresh_generator,
        hashes=before.provenance.hashes | {"generator": store.generator_digest()},
        versions=before.provenance.versions,
    )


def _refuse_replacing_inputs(config: Config, out: Path) -> None:
    sources = [config.model.path, config.model.weights] if config.model else []
    outputs = {(out / name).resolve() for name in RETRAINED}
    for path in filter(None, sources):
        if outputs & {path.resolve(), *path.resolve().parents}:
            raise InputError(
                f"{path} is the original, and is never replaced. Choose another --out."
            )


def _failing(before: Results, store: Store, has_concepts: bool) -> list[Test]:
    """An effect that is accepted, or that a prior shapes, is not to be removed."""
    shaped = {prior.attribute for prior in store.dataset.priors if prior.shape != "none"}
    failing = [
        test
        for test, result in zip(store.dataset.tests, before.tests, strict=True)
        if result.verdict == "fail" and not test.accepted and not shaped & {*test.acted_on}
    ]
    if not failing and not store.dataset.priors and not has_concepts:
        raise InputError(
            "No test fails, so there is nothing to retrain against. Name one as --test."
        )
    return failing


def _balanced(store: Store, lessons: Lessons, *models: Classifier) -> tuple[FigurePair, ...]:
    """Accuracy on the audited rows, reweighted as the budget's is."""
    audited = store.dataset.audited
    if (labels := store.dataset.labels(audited, models[0].settings.classes)) is None:
        return ()
    weights = independence_weights(audited.attributes[lessons.removed], labels)

    def accuracy(model: Classifier) -> Estimate:
        right = weights * (decide_real(model, audited).predicted == labels)
        sums, totals = Resampler(audited.clusters).sums(np.column_stack([right, weights]))
        return interval(right.mean(), sums / totals, 0)

    before, after = map(accuracy, models)
    return (FigurePair(name="Accuracy, reweighted", before=before, after=after),)


def _save(results: Results, folder: Path) -> None:
    folder.mkdir()
    results.save(folder / "results.json")
