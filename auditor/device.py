"""Where networks run, and in which precision."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import torch

from auditor.errors import InputError


@dataclass(frozen=True)
class Device:
    name: str
    bfloat16: bool

    def __str__(self) -> str:
        return f"{self.name}, {'bfloat16' if self.bfloat16 else 'float32'}"

    def autocast(self) -> AbstractContextManager[object]:
        """Mixed precision, for our own networks and for copies of the audited model."""
        return torch.autocast(self.name, torch.bfloat16) if self.bfloat16 else nullcontext()


CPU = Device("cpu", False)


def choose_device() -> Device:
    """The fastest device present, unless AUDITOR_DEVICE or AUDITOR_PRECISION says otherwise."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    name = _setting("AUDITOR_DEVICE", [name for name, found in present.items() if found])
    if name == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:  # emulated bfloat16 is many times slower than float32
        native = name == "cpu" and torch.cpu._is_avx512_bf16_supported()
    precision = _setting("AUDITOR_PRECISION", ["bfloat16", "float32"] if native else ["float32"])
    return Device(name, precision == "bfloat16")


def _setting(variable: str, choices: list[str]) -> str:
    value = os.environ.get(variable) or choices[0]
    if value not in choices:
        raise InputError(f"{variable} is {value!r}. This machine offers {' or '.join(choices)}.")
    return value


@contextmanager
def repeatable(seed: int = 0) -> Iterator[None]:
    """Seed new weights and fix cuDNN's algorithms, and leave the caller's state as it was."""
    exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
    with torch.random.fork_rng(devices=[]), exact:
        torch.default_generator.manual_seed(seed)
        yield


def batches(rows: int, pixels: int) -> list[slice]:
    """Consecutive rows, as many at a time as suits images with that many pixels each."""
    size = min(256, max(1, 2**18 // max(pixels, 1)))
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
