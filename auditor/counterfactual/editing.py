"""Making edits, so that a run that is killed loses only its last few seconds."""

import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
from numpy.lib.format import write_array_header_1_0
from safetensors.numpy import save

from auditor import team
from auditor.checkpoints import Checkpoint
from auditor.config import Test
from auditor.counterfactual.abduction import Abduction, abduct
from auditor.counterfactual.edits import FIGURES, IMAGES, Plan
from auditor.counterfactual.generator.flow import Manner
from auditor.counterfactual.model import CounterfactualModel
from auditor.counterfactual.prediction import ROUND_TRIPS, predict, round_trip
from auditor.data.rows import Rows
from auditor.data.shelf import BYTES_AT_ONCE, Shelf, pixels_of
from auditor.device import batches
from auditor.files import write_whole
from auditor.progress import track


@dataclass(frozen=True)
class Order:
    plan: Plan
    guide: Test | None  # the test that the strength is chosen for
    is_rough: bool = False  # for a diagnostic: a rougher strength, and no round trip


def write_edits(
    model: CounterfactualModel, audited: Rows, work: Mapping[Path, Order], seed: int
) -> Iterator[Path]:
    """Render each plan into its folder, and yield that when it is done.

    All of them share one abduction of each image.
    """
    jobs = [_Job(model, audited, folder, order, seed) for folder, order in work.items()]
    fresh = [job for job in jobs if not job.resume()]
    manners = team.each(_Job.choose_manner, fresh, "Choosing edit strengths")
    for job, manner in zip(fresh, manners, strict=True):
        job.start(manner)

    def render(part: slice) -> dict[int, bytes]:
        abduction = abduct(model.generator, audited.images[part], audited.attributes.iloc[part])
        wanting = (place for place, job in enumerate(jobs) if job.done <= part.start)
        return {place: jobs[place].render(abduction, part) for place in wanting}

    # Batches are the same whichever tests are asked for, and so is their rounding.
    first = min(job.done for job in jobs)
    parts = [x for x in batches(len(audited), pixels_of(audited.images)) if x.start >= first]
    for start in track(range(0, len(parts), team.size()), "Editing images"):
        turn = parts[start : start + team.size()]
        for part, contents in zip(turn, team.each(render, turn), strict=True):
            for place, content in contents.items():
                jobs[place].append(content, part.stop)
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
        self.guide, self.is_rough = order.guide, order.is_rough
        self.folder, self.file = folder, folder / IMAGES
        self.checkpoint = Checkpoint(folder / "progress")
        self.manner, self.done, self.checksum = Manner(), 0, 0

    def resume(self) -> bool:
        if saved := self._intact():
            self.manner, self.done, self.checksum = saved
        return bool(saved)

    def choose_manner(self) -> Manner:
        return self.model.manner_for(self.guide, self.seed, self.is_rough)

    def start(self, manner: Manner) -> None:
        self.manner = manner
        self._create()

    def render(self, abduction: Abduction, part: slice) -> bytes:
        generator = self.model.generator_at(self.manner)
        edited = predict(generator, abduction, self.plan.targets.iloc[part])
        rows = self.plan.rows[slice(*np.searchsorted(self.plan.rows, [part.start, part.stop]))]
        return edited[rows - part.start].numpy().tobytes()

    def append(self, content: bytes, done: int) -> None:
        self.done = done
        self._write(content)

    def judge(self) -> None:
        edits = Shelf.open(self.file)
        readings = self.model.judge.read(edits)
        figures = {f"reading.{name}": each for name, each in readings.values.items()} | {
            "features": readings.features,
            "round_trip": np.array([0.0 if self.is_rough else self._round_trip(edits)]),
            "strength": np.array([self.manner.strength]),
            "is_careful": np.array([self.manner.is_careful]),
        }
        team.by_leader(write_whole)(self.folder / FIGURES, save(figures))

    def _round_trip(self, edits: Shelf) -> float:
        slots = np.random.default_rng(self.seed).permutation(len(edits))[:ROUND_TRIPS]
        rows, generator = self.plan.rows[slots], self.model.generator_at(self.manner)
        real, targets = self.audited.attributes.iloc[rows], self.plan.targets.iloc[rows]
        return round_trip(generator, self.audited.images[rows], edits[slots], real, targets)

    @team.by_leader
    def _create(self) -> None:
        self.folder.mkdir(exist_ok=True)
        self.file.unlink(missing_ok=True)  # another audit may still be reading it
        shape = (len(self.plan.rows), *self.audited.shape)
        with self.file.open("wb") as file:
            write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
        self.checksum = self._checksum()
        self._save()

    @team.by_leader
    def _write(self, content: bytes) -> None:
        with self.file.open("ab") as file:
            file.write(content)
        self.checksum = zlib.crc32(content, self.checksum)
        if self.checkpoint.is_due or self.done == len(self.audited):
            self._save()

    @team.by_leader
    def _intact(self) -> tuple[Manner, int, int] | None:
        if not (saved := self.checkpoint.load()) or not self.file.exists():
            return None
        *manner, done, checksum, size = saved
        os.truncate(self.file, size)
        return (Manner(*manner), done, checksum) if self._checksum() == checksum else None

    def _save(self) -> None:
        size = self.file.stat().st_size
        self.checkpoint.save((*astuple(self.manner), self.done, self.checksum, size))

    def _checksum(self) -> int:
        checksum = 0
        with self.file.open("rb") as file:
            while block := file.read(BYTES_AT_ONCE):
                checksum = zlib.crc32(block, checksum)
        return checksum
