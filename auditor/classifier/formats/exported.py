"""Programs that torch saved: torch.export's .pt2, and TorchScript."""

import io
import logging
import os
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass

from auditor.classifier.formats.weights import HOW_TO_EXPORT
from auditor.classifier.inside.taps import TorchTap
from auditor.classifier.network import (
    Network,
    blaming,
    fingerprint,
    in_batches_of,
    input_defaults,
)
from auditor.errors import InputError
from auditor.files import write_whole


class Exported(nn.Module):
    def __init__(self, program: torch.export.ExportedProgram) -> None:
        super().__init__()
        self.program, self.graph = program, program.module()
        names = program.graph_signature.user_inputs
        examples = [node.meta["val"] for node in program.graph.nodes if node.name in names]
        if len(names) != 1 or examples[0].ndim != 4:
            raise ValueError("it does not take one batch of images, (N, C, H, W)")
        batch, *sides = examples[0].shape
        self.shape = [side if isinstance(side, int) else None for side in sides]
        self.batch = batch, batch
        if not isinstance(batch, int):
            bounds = program.range_constraints[batch.node.expr]
            self.batch = int(bounds.lower), int(min(bounds.upper, 2**20))

    def forward(self, images: Tensor) -> Any:
        return in_batches_of(self.batch, self.graph, images)

    def train(self, mode: bool = True) -> Self:
        """Its mode was fixed when it was exported."""
        return self


def saved_as(path: Path) -> str | None:
    """Which of torch's two formats the file has, whatever its extension."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        names = {name.rpartition("/")[2] for name in archive.namelist()}
    if names & {"archive_format", "serialized_exported_program.json"}:
        return "exported"
    return "torchscript" if "constants.pkl" in names else None


def from_exported(path: Path, device: str) -> Network:
    with zipfile.ZipFile(path) as archive:
        names = " ".join(archive.namelist()).lower()
    if "opaque_obj" in names or "aotinductor" in names:
        raise InputError(
            f"{path} holds pickled objects or compiled code, which are never run. {HOW_TO_EXPORT}"
        )
    # torch.export.load falls back on an unrestricted pickle, unless this forbids it.
    only_weights = patch.dict(os.environ, TORCH_FORCE_WEIGHTS_ONLY_LOAD="1")
    with only_weights, _quietly(), blaming(path, HOW_TO_EXPORT), path.open("rb") as file:
        module = Exported(move_to_device_pass(torch.export.load(file), device))
    return Network(
        module,
        path.name,
        fingerprint([path]),
        input_defaults(module.shape),
        batch=module.batch,
        tap=lambda: TorchTap(module.graph),
        save=_save_exported,
    )


def from_torchscript(path: Path, device: str) -> Network:
    with _quietly(), blaming(path, HOW_TO_EXPORT):
        return Network(
            torch.jit.load(path, device), path.name, fingerprint([path]), save=_save_torchscript
        )


def _save_exported(module: nn.Module, folder: Path) -> dict[str, Path]:
    assert isinstance(module, Exported)
    module.program.state_dict.update(module.graph.state_dict(keep_vars=True))
    content = io.BytesIO()
    with _quietly():
        torch.export.save(module.program, content)
    write_whole(folder / "model.pt2", content.getbuffer())
    return {"path": folder / "model.pt2"}


def _save_torchscript(module: nn.Module, folder: Path) -> dict[str, Path]:
    content = io.BytesIO()
    with _quietly():
        torch.jit.save(module, content)
    write_whole(folder / "model.pt", content.getbuffer())
    return {"path": folder / "model.pt"}


@contextmanager
def _quietly() -> Iterator[None]:
    """torch's advice on its formats is not for the user, and a failure is reported anyway."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
