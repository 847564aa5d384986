"""A test's counterfactuals as a data set: PNG files, and a table in the input's columns."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.config import Config, Test
from auditor.counterfactual.edits import Edits
from auditor.data.dataset import Dataset
from auditor.data.questions import describe_change, describe_where
from auditor.errors import InputError
from auditor.files import as_spreadsheet_text
from auditor.png import as_png

EXPORTED = ("generated.json", "images", "labels.csv")
NOTICE = "Generated counterfactual, not a photograph. Derived from personal data."


def export_edits(
    dataset: Dataset, config: Config, test: Test, edits: Edits | None, folder: Path
) -> pd.DataFrame:
    """Each file is named after its row in the input table."""
    audited, table = dataset.audited, dataset.table
    slots = edits.eligible(test, audited) if edits else np.empty(0, int)
    if not edits or not len(slots):
        raise InputError(f"The test {test.name!r} changes no audited row. Check its set and where.")
    real, targets = (
        audited.attributes.iloc[edits.rows[slots]],
        edits.targets.iloc[edits.rows[slots]],
    )
    labels = table.cells.loc[real.index].copy()
    for name in targets:
        heading = table.heading(name)
        labels[heading] = labels[heading].mask(
            targets[name] != real[name], targets[name].astype(str)
        )
    files = [f"row-{row:06}.png" for row in real.index]
    labels[table.heading(config.data.image) if config.data.image else "file"] = files

    (folder / "images").mkdir(mode=0o700)
    images = (image for part in audited.originals(edits.rows[slots]) for image in edits.of(part))
    for image, file in zip(images, files, strict=True):
        (folder / "images" / file).write_bytes(as_png(image.numpy(), NOTICE))
    labels.map(as_spreadsheet_text).rename(columns=as_spreadsheet_text).to_csv(
        folder / "labels.csv", index=False
    )
    (folder / "labels.csv").chmod(0o600)
    about = {"test": test.name, "change": describe_change(test), "where": describe_where(test)}
    (folder / "generated.json").write_text(json.dumps(about | {"notice": NOTICE}, indent=1) + "\n")
    return labels
