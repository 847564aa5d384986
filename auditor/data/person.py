"""One image to explain, and what is known of it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from torch import Tensor

from auditor.config import Config, Value, spelling
from auditor.data.archive import Archive
from auditor.data.dataset import Dataset
from auditor.data.decoding import decode, strict_decoders
from auditor.data.encoding import Array, is_discrete
from auditor.data.images import ImageArray
from auditor.data.questions import resolve_value
from auditor.data.table import as_number
from auditor.errors import InputError, listing, suggestion

Origin = Literal["table", "given", "estimated"]


@dataclass(frozen=True)
class Person:
    image: Tensor  # at its own size and depth
    values: dict[str, Value]  # of the graph's nodes; the label may be missing
    origins: dict[str, Origin]
    was_fitted_on: bool


def find_person(
    dataset: Dataset, config: Config, image: Path | str | Array | Tensor, given: Mapping[str, Value]
) -> Person:
    """`image` is a file, a name in the table, or pixels.

    What is `given` overrides the image's row."""
    pixels, digests = _pixels(dataset, config, image)
    sides = dataset.fitting, dataset.audited
    fitting, audited = (side.attributes[side.digests.isin(digests)] for side in sides)
    rows = pd.concat([fitting, audited])
    # Copies of one file may disagree, and only what they agree on is known.
    known = {name: column.iloc[0] for name, column in rows.items() if column.nunique() == 1}
    stated = _typed(given, dataset.fitting.attributes)
    if missing := [name for name in rows if name not in {*known, *stated, dataset.label}]:
        raise InputError(
            f"The image has no complete row in {dataset.table.title}. Give its attributes, as in "
            f"--set {missing[0]}=VALUE, for {listing(missing, 100)}."
        )
    origins = dict.fromkeys(known, "table") | dict.fromkeys(stated, "given")
    return Person(pixels, known | stated, origins, len(fitting) > 0)  # type: ignore[arg-type]


def _pixels(
    dataset: Dataset, config: Config, image: Path | str | Array | Tensor
) -> tuple[Tensor, list[str]]:
    """With the digests that its row would have, from a file and from memory."""
    if not isinstance(image, Path | str):
        alone = ImageArray(np.asarray(image)[None])
        if alone.frame.shape[0] != dataset.audited.shape[0]:
            raise InputError("The image has another number of channels than the audit's images.")
        return alone.originals((0,))[0], alone.digests
    content = _content(config, image)
    try:
        with strict_decoders():
            pixels = decode(content, dataset.audited.shape[0])
    except Exception as error:  # each decoder has errors of its own
        raise InputError(f"{image} is not a readable image.") from error
    return pixels, [hashlib.sha256(x).hexdigest() for x in (content, pixels.numpy().tobytes())]


def _content(config: Config, image: Path | str) -> bytes:
    if Path(image).is_file():
        return Path(image).read_bytes()
    archive = Archive(config.data.images) if config.data.images else None
    if not archive or len(files := archive.named(str(image))) != 1:
        raise InputError(f"{image} is no file, and names no single one among the audit's images.")
    return archive.read(files[0])


def _typed(given: Mapping[str, Value], reference: pd.DataFrame) -> dict[str, Value]:
    names, values = {spelling(name): name for name in reference}, {}
    for key, value in given.items():
        if not (name := names.get(spelling(key))):
            raise InputError(f"{key!r} is no attribute. {suggestion(key, reference)}")
        if not is_discrete(reference[name]) and pd.isna(value := as_number(str(value))):
            raise InputError(f"{name} is continuous, but is given {given[key]!r}. Give a number.")
        values[name] = resolve_value(reference[name], value)
    return values
