"""One person's explanation."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from auditor.bias.checks import Inspector
from auditor.classifier.formats.factory import AnyModel
from auditor.config import ConfigSource, Value, load_config
from auditor.config.sections import Extra
from auditor.config.writing import with_extras
from auditor.counterfactual.abduction import Generator
from auditor.data.person import find_person
from auditor.diagnostics.individual import explain_person
from auditor.diagnostics.study import open_study
from auditor.extras.concepts import Conceiver
from auditor.extras.for_one import with_concepts, with_ensemble
from auditor.pipeline.annex import pictures_of
from auditor.pipeline.context import retraining_of
from auditor.pipeline.opening import Pixels, open_classifier, open_store
from auditor.pipeline.reporting import Folder, staging
from auditor.report.render import EXPLAINED, write_explanation
from auditor.results import Explanation

FOR_THE_PERSON = {"controller", "purpose", "oversight", "contest"}


def explain(
    config: ConfigSource,
    image: Path | str | Pixels,
    out: Folder | None = None,
    *,
    attributes: Mapping[str, Value] | None = None,
    extras: Sequence[Extra] = (),
    model: AnyModel | None = None,
    table: pd.DataFrame | None = None,
    images: Pixels | None = None,
    generator: Generator | None = None,
    cache: Folder | None = None,
    overwrite: bool = False,
) -> Explanation:
    """Explain one decision to the person concerned, in a page that holds nobody else's data.

    `image` is a file, a name in the table, or pixels. `attributes` stand in for those in its row.
    """
    config = with_extras(load_config(config), extras)
    with staging(out, EXPLAINED, overwrite) as staged:
        store = open_store(config, table, images, cache, generator)
        person = find_person(store.dataset, config, image, attributes or {})
        classifier = open_classifier(config, store, model)
        use, record = config.extras.use, retraining_of(classifier)
        conceiver = Conceiver(classifier, store.dataset, config) if "concepts" in use else None
        inspector = Inspector.of(store.dataset, store.real_readings(), config.seed)
        with open_study(store, inspector, config.diagnostics.rows) as study:
            found = explain_person(person, store, study, classifier, config.diagnostics)
        if "ensemble" in use:
            found = with_ensemble(found, person, classifier)
        if conceiver:
            found = with_concepts(found, person, conceiver, record)
        declared = config.declarations.model_dump(include=FOR_THE_PERSON, exclude_defaults=True)
        explanation = found.explanation.model_copy(update={"declarations": declared})
        if staged:
            write_explanation(explanation, *pictures_of(found), staged)
    return explanation
