"""Models that are code: `file.py:name` or `package.module:name`, or an object in memory."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import Tensor, nn

from auditor.classifier.formats.weights import load_weights, save_weights, weights_for
from auditor.classifier.network import Network, blaming, fingerprint
from auditor.device import repeatable
from auditor.errors import InputError, suggestion

AnyModel = nn.Module | Callable[[Tensor], Any]


class Function(nn.Module):
    """Any callable, whose weights are out of sight."""

    def __init__(self, function: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, images: Tensor) -> Any:
        return self.function(images)


def from_memory(model: AnyModel) -> Network:
    if not callable(model):
        raise InputError(
            f"model is a {type(model).__name__}. Pass a torch.nn.Module or a function, or name "
            "a file under [model]."
        )
    module = model if isinstance(model, nn.Module) else Function(model)
    name = getattr(model, "__name__", type(model).__name__)
    return Network(module, name, fingerprint([], module), save=save_weights)


def from_code(
    reference: str,
    folder: Path,
    *,
    is_factory: bool,
    weights: Path | None = None,
    weights_key: str | None = None,
) -> Network:
    """A factory returns the model; anything else is the model."""
    key = "model.factory" if is_factory else "model.function"
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise InputError(
            f'{key} is {reference!r}. Name a file and a callable in it, such as "nets.py:build".'
        )
    file = folder / where if where.endswith(".py") else None
    fix = "A factory must run with no arguments; its path is relative to the config."
    with (
        _importing_from(file.parent if file else folder) as sources,
        blaming(f"{key} {reference!r}", fix),
        repeatable(),
    ):
        code = _run(file) if file else importlib.import_module(where)
        if not hasattr(code, name):
            public = [each for each, value in vars(code).items() if callable(value)]
            raise InputError(f"{key}: {where} has no {name!r}. {suggestion(name, public)}")
        model = getattr(code, name)() if is_factory else getattr(code, name)
    if not callable(model) or (weights and not isinstance(model, nn.Module)):
        raise InputError(
            f"{key} {reference!r} gives a {type(model).__name__}. Make it a torch.nn.Module."
        )
    module = from_memory(model).module
    files = sorted({*sources, Path(inspect.getfile(code)).resolve()}, key=lambda each: each.name)
    if weights:
        load_weights(module, weights_for(module, weights, weights_key), weights)
    return Network(
        module,
        weights.name if weights else name,
        fingerprint(files, module),
        files=tuple(sorted({*sources, *filter(None, [file])})),
        save=save_weights if is_factory else None,
    )


@contextmanager
def _importing_from(folder: Path) -> Iterator[list[Path]]:
    """Let code import its neighbours, and list their files afterwards.

    They are then forgotten, or the next model's `layers.py` would be taken for this one's.
    """
    folder, known, sources = folder.resolve(), {*sys.modules}, list[Path]()
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield sources
    finally:
        sys.path.remove(str(folder))
        for name in sys.modules.keys() - known:
            top, file = (
                name.partition(".")[0],
                getattr(sys.modules[name], "__dict__", {}).get("__file__"),
            )
            is_near = (folder / top).is_dir() or (folder / f"{top}.py").is_file()
            if is_near and top not in known and Path(file or folder).is_relative_to(folder):
                sources += [Path(file)] if file else []
                del sys.modules[name]


def _run(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"_audited_{file.stem}", file)
    assert spec is not None
    assert spec.loader is not None
    code = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(code)
    return code
