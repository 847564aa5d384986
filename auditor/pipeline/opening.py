"""What every job starts with."""

import pandas as pd
from torch import Tensor

from auditor.classifier.classifier import Classifier
from auditor.classifier.formats.factory import AnyModel
from auditor.classifier.loading import load_classifier
from auditor.classifier.vetting import SAMPLE
from auditor.config import Config
from auditor.counterfactual.abduction import Generator
from auditor.counterfactual.store import Store, store_root
from auditor.data.dataset import load_dataset
from auditor.data.doubts import doubts_about
from auditor.data.encoding import Array
from auditor.device import choose_device
from auditor.pipeline.reporting import Folder
from auditor.progress import say

Pixels = Array | Tensor


def open_store(
    config: Config,
    table: pd.DataFrame | None,
    images: Pixels | None,
    cache: Folder | None,
    generator: Generator | None = None,
) -> Store:
    device, root = choose_device(), store_root(config, cache)
    dataset = load_dataset(config, table=table, images=images, scratch=root)
    say(f"{len(dataset.fitting):,} rows to fit on and {len(dataset.audited):,} to audit ({device})")
    for doubt in doubts_about(dataset):
        say(f"Warning: {doubt}")
    dataset.audited.images  # noqa: B018 - a corrupt image must stop the job before any fitting
    return Store(root, dataset, config, device, generator)


def open_classifier(config: Config, store: Store, model: AnyModel | None) -> Classifier:
    return load_classifier(config, store.device, store.dataset.audited.some_images(SAMPLE), model)
