"""A classifier from a factory, `file.py:callable` or `package.module:callable`, and its weights."""

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from auditor.classifier.module import ModuleClassifier
from auditor.config import Model
from auditor.device import Device, repeatable
from auditor.errors import InputError, listing, suggestion


def load_classifier(settings: Model, folder: Path, device: Device) -> ModuleClassifier:
    where, _, name = (settings.factory or "").rpartition(":")
    if not where or not name:
        raise InputError(
            f"model.factory is {settings.factory or 'missing'!r}. Name a file and a callable in "
            'it that returns the model, such as factory = "nets.py:build".'
        )
    file = folder / where if where.endswith(".py") else None
    with _importing_from(file.parent if file else folder, settings), repeatable():
        code = _run(file) if file else importlib.import_module(where)
        if not hasattr(code, name):
            public = [each for each, value in vars(code).items() if callable(value)]
            raise InputError(f"model.factory: {where} has no {name!r}. {suggestion(name, public)}")
        module = getattr(code, name)()
    if not isinstance(module, nn.Module):
        raise InputError(
            f"model.factory {settings.factory!r} returns a {type(module).__name__}. "
            "Make it return a torch.nn.Module."
        )
    if settings.weights:
        _load_weights(module, settings.weights)
    title = settings.weights.name if settings.weights else name
    return ModuleClassifier(
        module.to(device.name), settings, title, file.read_bytes() if file else b""
    )


@contextmanager
def _importing_from(folder: Path, settings: Model) -> Iterator[None]:
    """Let the factory import its neighbours, and report its faults as the user's to fix."""
    sys.path.insert(0, str(folder))
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"model.factory {settings.factory!r} fails with {type(error).__name__}: {error}. "
            "It must run with no arguments; its path is relative to the config."
        ) from error
    finally:
        sys.path.remove(str(folder))


def _run(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"_audited_{file.stem}", file)
    assert spec is not None
    assert spec.loader is not None
    code = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(code)
    return code


def _load_weights(module: nn.Module, path: Path) -> None:
    try:
        weights = load_file(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read. Check model.weights.") from error
    except SafetensorError as error:
        raise InputError(
            f"{path} is not a safetensors file. Save the weights with "
            "safetensors.torch.save_file(model.state_dict(), 'model.safetensors')."
        ) from error
    fix = "Use the factory that these weights were trained with."
    try:
        missing, unexpected = module.load_state_dict(weights, strict=False)
    except RuntimeError as error:
        raise InputError(
            f"{path} does not fit: {str(error).splitlines()[1].strip()} {fix}"
        ) from error
    if missing or unexpected:
        found = f"lacks {listing(missing, 4)}" if missing else f"also has {listing(unexpected, 4)}"
        raise InputError(f"{path} does not fit the model: it {found}. {fix}")
