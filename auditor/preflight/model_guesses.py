"""What an unknown model probably is, and which column it predicts."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata
from torch import Tensor

from auditor.classifier.classifier import Runner
from auditor.classifier.formats.exported import saved_as
from auditor.classifier.network import Network
from auditor.config import Source, spelling
from auditor.config.writing import path_from
from auditor.data.encoding import Array, positions
from auditor.data.images import Pictures
from auditor.data.levels import level_named
from auditor.errors import InputError, listing
from auditor.preflight.column_guesses import LABEL_WORDS, Guess, is_named_like
from auditor.preflight.trials import NORMALISATIONS

LEAST_AUC = 0.68  # of a column that the model predicts
CLEAR_AUC = 0.05  # a smaller lead may be chance
USUAL_SIZE = (224, 224)


@dataclass(frozen=True)
class Match:
    """A column, with its levels in the order of the model's outputs."""

    column: str
    classes: list[str]
    auc: float  # mean over the classes


def guess_source(model: str, weights: Path | None) -> dict[str, Any]:
    """The entries of [model] that name it, with paths from the working folder."""
    path, given = Path(model), {"weights": weights} if weights else {}
    if not path.exists():
        if re.fullmatch(r".+:\w+", model):
            return {"factory": model} | given
        if weights and re.fullmatch(r"\w+", model):
            return {"architecture": model} | given
        is_file = re.search(r"\.(onnx|pt2?|pth|safetensors|ckpt|bin|py)$", model)
        if (
            re.fullmatch(r"[\w-][\w.-]*/[\w.-]+", model)
            and not is_file
            and not path.parent.exists()
        ):
            return {"hub": model} | given
        raise InputError(f"{model} does not exist. Check --model.")
    if path.suffix == ".py":
        raise InputError(f"Name the callable that builds the model too, as in {model}:build.")
    if path.is_dir() or path.suffix.lower() == ".onnx" or saved_as(path):
        return {"path": path} | given
    from auditor.classifier.formats.zoo import architectures_like

    names = list(architectures_like(path))
    if len(names) != 1:
        fits = f"fits {listing(names)}" if names else "fits none of torchvision's architectures"
        raise InputError(
            f"{path} holds weights but no network, and {fits}. Pass it as --weights, and give "
            "--model a factory (nets.py:build), an architecture or a hub name."
        )
    return {"architecture": names[0], "weights": path}


def relative_to(folder: Path, entries: Mapping[str, Any]) -> dict[str, Any]:
    found = {
        key: path_from(folder, each) if isinstance(each, Path) else each
        for key, each in entries.items()
    }
    file, _, name = entries.get("factory", "").rpartition(":")
    return found | (
        {"factory": f"{path_from(folder, Path(file))}:{name}"} if file.endswith(".py") else {}
    )


def try_inputs(
    network: Network, source: Source, images: Pictures
) -> tuple[dict[str, Any], dict[str, Array]]:
    """A size and channels with which the model runs, and its outputs under each normalisation."""
    if network.transform:
        return {}, {"its own": Runner(network, source).outputs(images).numpy()}
    is_mixed = len({image.shape for image in images}) > 1
    sizes = [USUAL_SIZE] if is_mixed or source.architecture else [None, USUAL_SIZE]
    shapes = [
        ({"size": size} if size else {}) | ({"channels": channels} if channels else {})
        for size in ([None] if "size" in network.defaults else sizes)
        for channels in (None, 4 - len(images[0]))
    ]

    def outputs(entries: dict[str, Any], images: Pictures) -> Tensor:
        return Runner(network, source.model_copy(update=entries)).outputs(images)

    failures = []
    for shape in shapes:
        try:
            outputs(shape, images[:2])
        except InputError as error:
            failures.append(error)
            continue
        tried = {}
        for name, entries in NORMALISATIONS.items():
            with suppress(InputError):
                if (found := outputs(shape | entries, images)).isfinite().all():
                    tried[name] = found.numpy()
        if not tried:
            raise InputError(f"{network.name} returns NaN or infinity. Check its weights.")
        return shape, tried
    raise failures[0]


def match_column(
    outputs: Array, guess: Guess, rows: pd.Index, names: tuple[str, ...]
) -> Match | None:
    """How well the outputs on those rows predict a column. `names` are the model's own."""
    levels, column = guess.levels, str(guess.values.name)
    scores = np.hstack([-outputs, outputs]) if outputs.shape[1] == 1 else outputs
    if len(levels) != scores.shape[1]:
        return None
    codes = positions(guess.values[rows])
    ranks = rankdata(scores - scores.mean(1, keepdims=True), axis=0)[codes >= 0]
    members = codes[codes >= 0, None] == np.arange(len(levels))
    sizes = members.sum(0)[:, None]
    others = len(members) - sizes
    lead = members.T @ (ranks - ranks.mean(0))
    areas = (0.5 + lead / (sizes * others).clip(1)).T  # by output and level
    own = [level_named(name, levels) for name in names]
    usual = np.argsort(
        [spelling(level) not in ("no", "false", "n") for level in levels], kind="stable"
    )
    order = np.array(own) if None not in own and len({*own}) == len(levels) else None
    if order is None:
        best = linear_sum_assignment(areas, maximize=True)[1]
        every = np.arange(len(levels))
        gain = areas[every, best].mean() - areas[every, usual].mean()
        order = best if gain > 4 * CLEAR_AUC else usual
    return Match(
        column, [levels[each] for each in order], areas[np.arange(len(order)), order].mean()
    )


def best_match(matches: list[Match]) -> Match | None:
    """The column that is predicted best, or one named like a label that is nearly as good."""
    return max(
        (x for x in matches if x.auc > LEAST_AUC or is_named_like(x.column, LABEL_WORDS)),
        key=lambda match: match.auc + 2 * CLEAR_AUC * is_named_like(match.column, LABEL_WORDS),
        default=None,
    )
