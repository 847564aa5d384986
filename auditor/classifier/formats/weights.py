"""Weights from safetensors, a state dict or a training checkpoint. No pickled code is run."""

import argparse
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from auditor.errors import InputError, listing, suggestion
from auditor.files import write_whole

State = dict[str, Tensor]
WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")  # DataParallel's and torch.compile's
# Plain data that training loops keep beside the weights.
HARMLESS: list[Any] = [
    argparse.Namespace,
    np.dtype,
    np.float64(0).__reduce__()[0],
    (np.float64(0).__reduce__()[0], "numpy.core.multiarray.scalar"),
    *(type(np.dtype(kind)) for kind in ("float32", "float64", "int64")),
]
HOW_TO_EXPORT = (
    "Where the model was trained, run torch.export.save(torch.export.export(model.eval(), "
    "(images,)), 'model.pt2'), or save model.state_dict() and name a factory that builds the model."
)
OTHER_FACTORY = "Use the factory or architecture that these weights were trained with."


def read_states(path: Path, key: str | None = None) -> dict[str, State]:
    """Each set of weights in the file, under its dotted key; or only the one that `key` names."""
    states = dict(_states_in(_read(path), ""))
    if not states:
        raise InputError(f"{path} holds no weights. {HOW_TO_EXPORT}")
    if key is None:
        return states
    flat = {
        f"{place}.{name}".lstrip("."): tensor
        for place, state in states.items()
        for name, tensor in state.items()
    }
    chosen = {
        name.removeprefix(f"{key}."): tensor
        for name, tensor in flat.items()
        if name.startswith(f"{key}.")
    }
    if not chosen:
        raise InputError(f"{path} has no weights under {key!r}. {suggestion(key, states)}")
    return {key: chosen}


def under_names(state: State, names: Collection[str]) -> State:
    """The weights without what a wrapper, such as `module.` or `model.`, added to their names."""
    if state.keys() <= {*names}:
        return state
    plain = {WRAPPERS.sub("", name): name for name in names}
    state = {WRAPPERS.sub("", name): tensor for name, tensor in state.items()}
    first = next(iter(state))
    starts = [0, *(dot.end() for dot in re.finditer(r"\.", first))]
    starts = [start for start in starts if all(name[:start] == first[:start] for name in state)]
    start = max(starts, key=lambda start: sum(name[start:] in plain for name in state))
    return {plain.get(name[start:], name[start:]): tensor for name, tensor in state.items()}


def weights_for(module: nn.Module, path: Path, key: str | None) -> State:
    """The one set of weights in the file that is meant for the module."""
    names = module.state_dict().keys()
    states = {place: under_names(state, names) for place, state in read_states(path, key).items()}
    shared = {place: len(state.keys() & names) for place, state in states.items()}
    best, *others = (place for place in states if shared[place] == max(shared.values()))
    if shared[best] and any(not _same(states[best], states[each]) for each in others):
        raise InputError(
            f"{path} holds several sets of weights: {listing([best, *others])}. "
            "Name the one that is deployed as model.weights_key."
        )
    return states[best]


def load_weights(module: nn.Module, state: State, path: Path) -> nn.Module:
    try:
        missing, unexpected = module.load_state_dict(state, strict=False)
    except RuntimeError as error:
        problem = str(error).splitlines()[1].strip()
        raise InputError(f"{path} does not fit: {problem} {OTHER_FACTORY}") from error
    if missing or unexpected:
        found = f"lacks {listing(missing, 4)}" if missing else f"also has {listing(unexpected, 4)}"
        raise InputError(f"{path} does not fit the model: it {found}. {OTHER_FACTORY}")
    return module


def fine_tuned(build: Callable[[int], nn.Module], path: Path, key: str | None) -> nn.Module:
    """A stock architecture with as many outputs as the weights have."""
    with torch.device("meta"):
        outline = build(2)
    state = weights_for(outline, path, key)
    last = list(outline.state_dict())[-1]
    return load_weights(build(len(state[last]) if last in state else 2), state, path)


def save_weights(module: nn.Module, folder: Path) -> dict[str, Path]:
    state = {
        key: each.detach().cpu().clone().contiguous() for key, each in module.state_dict().items()
    }
    write_whole(folder / "model.safetensors", save(state, {"format": "pt"}))
    return {"weights": folder / "model.safetensors"}


def _read(path: Path) -> object:
    if not path.is_file():
        raise InputError(f"{path} cannot be read. Check model.weights.")
    try:
        return load_file(path)
    except SafetensorError as error:
        if path.suffix == ".safetensors":
            raise InputError(f"{path} is damaged, or no safetensors file: {error}.") from error
    try:
        with torch.serialization.safe_globals(HARMLESS):
            return torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # a foreign file can fail anywhere in the unpickler
        raise InputError(
            f"{path} is not a file of plain weights. If it is a pickled model, it could run any "
            f"code, so it is never opened. {HOW_TO_EXPORT}"
        ) from error


def _states_in(content: object, place: str) -> Iterator[tuple[str, State]]:
    if not isinstance(content, Mapping):
        return
    if tensors := {str(k): each for k, each in content.items() if isinstance(each, Tensor)}:
        yield place, tensors
    for name, inner in content.items():
        if isinstance(name, str):  # an optimiser numbers its entries
            yield from _states_in(inner, f"{place}.{name}".lstrip("."))


def _same(first: State, second: State) -> bool:
    return first.keys() == second.keys() and all(first[key].equal(second[key]) for key in first)
