"""Making edits, so that a run that is killed loses only its last few seconds."""

import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.lib.format import write_array_header_1_0
from safetensors.numpy import save
from torch import Tensor

from auditor.checkpoints import Checkpoint
from auditor.config import Test
from auditor.counterfactual.abduction import Abduction, abduct
from auditor.counterfactual.edits import FIGURES, IMAGES, Plan
from auditor.counterfactual.model import CounterfactualModel
from auditor.counterfactual.prediction import counterfactuals, predict
from auditor.data.rows import Rows
from auditor.device import batches
from auditor.files import write_whole
from auditor.progress import track

ROUND_TRIPS = 64


@dataclass(frozen=True)
class Order:
    plan: Plan
    guide: Test | None  # the test that the strength is chosen for
    is_quick: bool = False  # for a diagnostic: a rougher strength, and no round trip


def write_edits(
    model: CounterfactualModel, audited: Rows, work: Mapping[Path, Order], seed: int
) -> Iterator[Path]:
    """Render each plan into its folder, and yield that when it is done.

    All of them share one abduction of each image.
    """
    jobs = [
        _Job(model, audited, folder, order, seed)
        for folder, order in track(work.items(), "Choosing edit strengths")
    ]
    # Batches are the same whichever tests are asked for, and so is their rounding.
    first = min(job.done for job in jobs)
    parts = [x for x in batches(len(audited), audited.images[0, 0].numel()) if x.start >= first]
    for part in track(parts, "Editing images"):
        abduction = abduct(model.generator, audited.images[part], audited.attributes.iloc[part])
        for job in jobs:
            if job.done == part.start:
                job.render(abduction, part)
    for job in track(jobs, "Judging edits"):
        job.judge()
        yield job.folder


class _Job:
    """One plan's images, appended to their file. A memory map would crash on a full disk."""

    def __init__(
        self,
        model: CounterfactualModel,
        audited: Rows,
        folder: Path,
        order: Order,
        seed: int,
    ) -> None:
        self.model, self.audited, self.plan, self.seed = model, audited, order.plan, seed
        self.is_quick = order.is_quick
        self.folder, self.file = folder, folder / IMAGES
        self.checkpoint = Checkpoint(folder / "progress")
        self.strength, self.done, self.checksum = 1.0, 0, 0
        if not self._resume():
            self._start(model.strength_for(order.guide, seed, order.is_quick))
        self.generator = model.generator_at(self.strength)

    def render(self, abduction: Abduction, part: slice) -> None:
        edited = predict(self.generator, abduction, self.plan.targets.iloc[part])
        rows = self.plan.rows[slice(*np.searchsorted(self.plan.rows, [part.start, part.stop]))]
        content = edited[rows - part.start].numpy().tobytes()
        with self.file.open("ab") as file:
            file.write(content)
        self.done, self.checksum = part.stop, zlib.crc32(content, self.checksum)
        if self.checkpoint.is_due or self.done == len(self.audited):
            self._save()

    def judge(self) -> None:
        edits = torch.from_numpy(np.load(self.file, mmap_mode="c"))
        readings = self.model.judge.read(edits)
        figures = {f"reading.{name}": each for name, each in readings.values.items()} | {
            "features": readings.features,
            "round_trip": np.array([0.0 if self.is_quick else self._round_trip(edits)]),
            "strength": np.array([self.strength]),
        }
        write_whole(self.folder / FIGURES, save(figures))

    def _round_trip(self, edits: Tensor) -> Tensor:
        slots = np.random.default_rng(self.seed).permutation(len(edits))[:ROUND_TRIPS]
        rows = self.plan.rows[slots]
        real, targets = self.audited.attributes.iloc[rows], self.plan.targets.iloc[rows]
        back = counterfactuals(self.generator, edits[slots], targets, real)
        left, moved = ((x.float() - self.audited.images[rows]).norm() for x in (back, edits[slots]))
        return torch.as_tensor(left / moved.clamp(min=1))

    def _start(self, strength: float) -> None:
        self.folder.mkdir(exist_ok=True)
        self.file.unlink(missing_ok=True)  # another audit may still have it mapped
        shape = (len(self.plan.rows), *self.audited.shape)
        with self.file.open("wb") as file:
            write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
        self.strength, self.done, self.checksum = strength, 0, self._checksum()
        self._save()

    def _resume(self) -> bool:
        if not (saved := self.checkpoint.load()) or not self.file.exists():
            return False
        self.strength, self.done, self.checksum, size = saved
        os.truncate(self.file, size)
        return bool(self._checksum() == self.checksum)

    def _save(self) -> None:
        self.checkpoint.save((self.strength, self.done, self.checksum, self.file.stat().st_size))

    def _checksum(self) -> int:
        return zlib.crc32(np.memmap(self.file, mode="r").data)
