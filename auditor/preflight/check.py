"""Everything that can be found wrong with an audit before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from torch import Tensor

from auditor.classifier.classifier import Classifier
from auditor.classifier.decisions import Decisions
from auditor.classifier.formats.factory import AnyModel
from auditor.classifier.loading import load_classifier
from auditor.classifier.vetting import SAMPLE, doubts_about_accuracy
from auditor.config import Config, ConfigSource, load_config, usable_part
from auditor.counterfactual.store import Store, store_root
from auditor.data.archive import Archive
from auditor.data.dataset import Dataset, load_dataset
from auditor.data.doubts import doubts_about
from auditor.data.encoding import Array
from auditor.data.images import some_images
from auditor.data.questions import matches
from auditor.device import choose_device
from auditor.errors import InputError, Problems
from auditor.preflight.needs import Seconds, rows_for_a_pass, time_needed
from auditor.preflight.trials import better_normalisation, labelled_sample
from auditor.report.pages import NO_PANGO, can_write_pdf


@dataclass(frozen=True)
class TestSize:
    name: str
    eligible: int
    needed: int  # for a model without bias to pass


@dataclass(frozen=True)
class Checkup:
    """Of an audit that can run."""

    model: str
    fitting_rows: int
    audited_rows: int
    split: str  # how it was made
    image_shape: tuple[int, int, int]  # at which the images are edited
    tests: tuple[TestSize, ...]
    seconds: Seconds
    warnings: tuple[str, ...]


def check(
    config: ConfigSource,
    *,
    model: AnyModel | None = None,
    table: pd.DataFrame | None = None,
    images: Array | Tensor | None = None,
    cache: Path | str | None = None,
) -> Checkup:
    """Validate the config, the data and the model. An InputError lists every problem found."""
    problems, device, sample = Problems(), choose_device(), []
    try:
        config = load_config(config)
    except InputError as error:
        assert not isinstance(config, Config)
        if (config := usable_part(config)) is None:  # type: ignore[assignment]
            raise
        problems.add(error)
    assert isinstance(config, Config)
    skips_model = bool(problems.found) and not config.model
    with problems.noted():
        dataset = load_dataset(config, table=table, images=images, thorough=True)
        sample = dataset.audited.some_images(SAMPLE)
    if not sample and config.data.images:
        with suppress(InputError):
            sample = some_images(Archive(config.data.images), SAMPLE)
    with problems.noted():
        classifier = None if skips_model else load_classifier(config, device, sample, model)
    problems.stop_if_any()
    assert classifier

    store, audited = Store(store_root(config, cache), dataset, config, device), dataset.audited
    edited = {test.name: store.plan(test).rows for test in dataset.tests}
    sizes = [
        TestSize(
            test.name,
            int(matches(test, audited.columns)[edited[test.name]].sum()),
            rows_for_a_pass(test.tolerance),
        )
        for test in dataset.tests
    ]
    by_subject = f", keeping each {config.data.subject} on one side" if config.data.subject else ""
    split = f"by the column {config.data.split}" if config.data.split else "at random"
    return Checkup(
        model=classifier.name,
        fitting_rows=len(dataset.fitting),
        audited_rows=len(audited),
        split=split + by_subject,
        image_shape=audited.shape,
        tests=tuple(sizes),
        seconds=time_needed(
            store, classifier, {name: len(x) for name, x in edited.items()}, config.diagnostics
        ),
        warnings=tuple(_warnings(dataset, classifier)),
    )


def _warnings(dataset: Dataset, classifier: Classifier) -> Iterator[str]:
    labels = dataset.labels(dataset.audited, classifier.settings.classes)
    if labels is not None:
        rows = labelled_sample(labels)
        parts = dataset.audited.only(rows).originals()
        decisions = Decisions.joined(classifier.decide(part.images) for part in parts)
        yield from doubts_about_accuracy(decisions, labels[rows], classifier.settings)
        yield from better_normalisation(classifier, parts, labels[rows], decisions.predicted)
    yield from doubts_about(dataset)
    if not can_write_pdf():
        yield NO_PANGO
