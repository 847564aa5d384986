"""The jobs that need no classifier: filling the store, exporting from it and erasing it."""

from pathlib import Path

import pandas as pd

from auditor.config import ConfigSource, load_config
from auditor.counterfactual.export import EXPORTED, export_edits
from auditor.counterfactual.store import Store, erase, store_root
from auditor.files import output_folder
from auditor.pipeline.opening import Pixels, open_store
from auditor.pipeline.reporting import Folder


def fit(
    config: ConfigSource,
    *,
    table: pd.DataFrame | None = None,
    images: Pixels | None = None,
    cache: Folder | None = None,
) -> Store:
    """Fit the counterfactual model unless it is stored. The result's `model` holds its pieces."""
    store = open_store(load_config(config), table, images, cache)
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
        store = open_store(config, table, images, cache)
        named = store.dataset.test_named(test)
        with store.edits([named]) as (edits,):
            return export_edits(store.dataset, config, named, edits, staged)


def clean(config: ConfigSource, *, cache: Folder | None = None) -> int:
    """Erase every fit and edit in the store, and return how many fits there were."""
    return erase(store_root(load_config(config), cache))
