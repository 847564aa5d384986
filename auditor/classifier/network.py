"""What every model format is read into."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from auditor.classifier.inside.taps import Tap
from auditor.errors import InputError


@dataclass(frozen=True)
class Network:
    module: nn.Module  # takes prepared floats (N, C, H, W)
    name: str
    digest: str
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The entries of [model] that its files settle, such as size."""
    transform: Callable[[Tensor], Tensor] | None = None
    """Its own preparation of one uint8 RGB image."""
    labels: tuple[str, ...] = ()  # its own names for its outputs
    is_multi_label: bool = False
    files: tuple[Path, ...] = ()  # those that make it up
    takes_bytes: bool = False  # so that it cannot be given normalised pixels
    batch: tuple[int, int | None] = (1, None)  # the fewest and the most images at once
    tap: Callable[[], Tap] | None = None  # where the module itself cannot be looked into
    save: Callable[[nn.Module, Path], dict[str, Path]] | None = None
    """Writes the module into a folder in its format, and returns the entries that name it."""

    def saved_in(self, folder: Path) -> dict[str, Path]:
        assert self.save
        return self.save(self.module, folder)


def fingerprint(files: Iterable[Path] = (), module: nn.Module | None = None) -> str:
    """SHA-256 over the files' contents, and over a module's structure and weights."""
    content = hashlib.sha256()
    for file in files:
        with file.open("rb") as opened:
            content.update(hashlib.file_digest(opened, "sha256").digest())
    if module is not None:
        content.update(repr(module).encode())
        for key, tensor in module.state_dict().items():
            if isinstance(tensor, Tensor):
                content.update(key.encode())
                content.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return content.hexdigest()


def batch_size(limits: tuple[int, int | None], count: int) -> int:
    fewest, most = limits
    return min(max(count, fewest), most or max(count, fewest))


def in_batches_of(
    limits: tuple[int, int | None], run: Callable[[Tensor], Any], inputs: Tensor
) -> Any:
    """Run a model whose batch size may be fixed. The last batch is filled up with repeats."""
    count = len(inputs)
    if (size := batch_size(limits, count)) == count:
        return run(inputs)
    filled = inputs[torch.arange(count + -count % size).clamp(max=count - 1)]
    return _joined([run(part) for part in filled.split(size)], count, size)


def _joined(parts: list[Any], count: int, size: int) -> Any:
    if isinstance(parts[0], Mapping):
        return {key: _joined([part[key] for part in parts], count, size) for key in parts[0]}
    if isinstance(parts[0], tuple | list):
        return tuple(_joined(list(each), count, size) for each in zip(*parts, strict=True))
    # A model may squeeze a batch of one.
    return torch.cat([x if x.shape[:1] == (size,) else x[None] for x in parts])[:count]


def input_defaults(shape: list[int | None]) -> dict[str, Any]:
    """What an input's (C, H, W) settles, where they are fixed."""
    channels, height, width = shape
    return ({"channels": channels} if channels in (1, 3) else {}) | (
        {"size": (height, width)} if height and width else {}
    )


@contextmanager
def blaming(subject: object, fix: str) -> Iterator[None]:
    """Report a fault in the user's code or files as theirs to fix."""
    try:
        yield
    except (InputError, MemoryError, torch.OutOfMemoryError):
        raise
    except (Exception, SystemExit) as error:
        cause = " ".join(str(error).split())
        cause = cause if len(cause) < 400 else f"{cause[:200]} ... {cause[-200:]}"
        problem = f"{subject} fails with {type(error).__name__}: {cause.rstrip('.')}."
        raise InputError(f"{problem} {fix}") from error


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    modes = {each: each.training for each in module.modules() if hasattr(each, "training")}
    if modes:  # frozen TorchScript has none
        module.eval()
    try:
        yield
    finally:
        for each, training in modes.items():
            each.training = training
