"""Fits and edits on disk, keyed by content, so that a second classifier pays for neither."""

import copy
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout
from safetensors.torch import load_file, save
from torch import Tensor

from auditor import team
from auditor.checkpoints import Checkpoint
from auditor.config import Config, Test
from auditor.config.sections import NetworkSize
from auditor.counterfactual.abduction import Generator
from auditor.counterfactual.action import AttributeSCM
from auditor.counterfactual.editing import Order, write_edits
from auditor.counterfactual.edits import FIGURES, IMAGES, Edits, Plan
from auditor.counterfactual.manifest import Manifest
from auditor.counterfactual.model import (
    PARTS,
    CounterfactualModel,
    fit_part,
    load_model,
    load_probe,
)
from auditor.data.dataset import Dataset
from auditor.data.encoding import positions
from auditor.data.rows import Rows
from auditor.device import Device, repeatable
from auditor.errors import InputError
from auditor.files import digest, file_digest, scratch, write_whole, writing_to
from auditor.probes.probe import Readings
from auditor.progress import say

ALGORITHM = 1  # raise it with any change that makes stored fits or edits unfit for use
KEY_LENGTH = 20
FIT_PATTERN = "fit-" + "[0-9a-f]" * KEY_LENGTH
Fit = Callable[[Checkpoint], dict[str, Tensor]]


class Store:
    """One data set's place in the store. A generator of the user's own has no stored edits."""

    def __init__(
        self,
        root: Path,
        dataset: Dataset,
        config: Config,
        device: Device,
        generator: Generator | None = None,
    ) -> None:
        self.root, self.dataset, self.device, self.generator = root, dataset, device, generator
        self.effort = config.generator.effort
        self.seed = config.seed if config.generator.seed is None else config.generator.seed
        self.network = config.generator.network or self._usual_network()
        self.folder, self.is_fitted = self._folder(self.network), False

    def fit(self) -> None:
        """Fit whatever is missing or damaged, going on from where an earlier run stopped."""
        if self.is_fitted:
            return
        with self._locked() as manifest:
            for name in self._missing_parts(manifest):
                # A network that is fitted again, perhaps on other hardware, may edit otherwise.
                manifest.drop(list(self.folder.glob("edit-*")))
                settings = self.device, self.network, self.effort, self.seed
                self._write(
                    name, partial(fit_part, name, self.dataset, self.scm, *settings), manifest
                )
        self.is_fitted = True

    def kept(self, name: str, fit: Fit) -> dict[str, Tensor]:
        """The state of a further network, which is fitted unless it is stored."""
        with self._locked() as manifest:
            if not manifest.has(self._file(name)):
                self._write(name, fit, manifest)
            return load_file(self._file(name))

    def with_generator(self, generator: Generator) -> "Store":
        other = copy.copy(self)
        other.generator = generator
        vars(other).pop("model", None)
        return other

    def lacks(self, tests: Sequence[Test]) -> tuple[list[str], list[Test]]:
        """The networks that are still to be fitted, and the tests whose edits are to be made."""
        parts = [name for name in PARTS if not self._file(name).exists()]
        folders = {self.folder / f"edit-{self._key(test)}": test for test in tests}
        return parts, [test for x, test in folders.items() if not (x / FIGURES).exists()]

    def workplace(self, key: str) -> AbstractContextManager[Path]:
        """A private folder for a job's checkpoints, which stays until the job has finished."""
        return team.held_by_leader(_workplace(self.folder / f"unfinished-{key[:KEY_LENGTH]}"))

    def plan(self, test: Test) -> Plan:
        return Plan.of(test, self.scm, self.dataset.audited.attributes, self.seed)

    @cached_property
    def scm(self) -> AttributeSCM:
        return AttributeSCM(self.dataset.graph, self.dataset.fitting.attributes)

    @cached_property
    def model(self) -> CounterfactualModel:
        self.fit()
        return load_model(
            self.dataset.fitting,
            self.scm,
            self.folder,
            self.network,
            self.device,
            self.seed,
            self.generator,
        )

    def real_readings(self) -> Readings:
        """The judge's readings of the real audited images."""
        self.fit()
        judge = load_probe(self.dataset.fitting, self._file("judge"), self.device)
        return judge.read(self.dataset.audited.images)

    def generator_digest(self) -> str:
        if self.generator:
            return f"the caller's own {type(self.generator).__name__}"
        return file_digest(self._file("generator"))

    def edits(self, tests: Sequence[Test]) -> AbstractContextManager[list[Edits | None]]:
        """Each test's edits, made if they are missing; None where it changes no row."""
        orders = [(self._key(test), Order(self.plan(test), test)) for test in tests]
        return self._rendered(self.dataset.audited, orders)

    def renderings(
        self, rows: Rows, versions: Sequence[tuple[pd.DataFrame, Test | None]]
    ) -> AbstractContextManager[list[Edits | None]]:
        """Any rows under any attributes, each with a test to choose its strength."""
        orders = []
        for targets, guide in versions:
            values = [positions(column).tolist() for _, column in targets.items()]
            key = digest(rows.places.tolist(), values, guide and self._key(guide))[:KEY_LENGTH]
            changed = np.flatnonzero((targets != rows.attributes).any(axis=1))
            orders.append((key, Order(Plan(changed, targets), guide, is_rough=True)))
        return self._rendered(rows, orders)

    @contextmanager
    def _rendered(
        self, rows: Rows, orders: list[tuple[str, Order]]
    ) -> Iterator[list[Edits | None]]:
        self.fit()
        place = scratch(self.folder) if self.generator else nullcontext(self.folder)
        with team.held_by_leader(place) as home:
            wanted = {home / f"edit-{key}": order for key, order in orders if len(order.plan.rows)}
            with self._locked() as manifest:
                manifest = team.by_leader(Manifest)(home) if self.generator else manifest
                self._write_missing(rows, wanted, manifest)
                found = {folder: Edits.load(folder, order.plan) for folder, order in wanted.items()}
            yield [found.get(home / f"edit-{key}") for key, _ in orders]

    def _write(self, name: str, fit: Fit, manifest: Manifest) -> None:
        work, file = self.folder / f"unfinished-{name}", self._file(name)
        state = {key: each.cpu().contiguous() for key, each in fit(Checkpoint(work)).items()}
        team.by_leader(write_whole)(file, save(state))
        manifest.add(file)
        team.by_leader(shutil.rmtree)(work)

    def _write_missing(self, rows: Rows, wanted: dict[Path, Order], manifest: Manifest) -> None:
        missing = {
            x: order for x, order in wanted.items() if not manifest.has(x / IMAGES, x / FIGURES)
        }
        if not missing:
            return
        with repeatable(self.seed):
            for folder in write_edits(self.model, rows, missing, self.seed):
                manifest.add(folder / IMAGES, folder / FIGURES)
                team.by_leader(Path.unlink)(folder / "progress")

    def _missing_parts(self, manifest: Manifest) -> list[str]:
        names = PARTS[:1] if self.generator else PARTS
        return [name for name in names if not manifest.has(self._file(name))]

    def _folder(self, network: NetworkSize) -> Path:
        larger = [] if network == "small" else [network]
        key = digest(ALGORITHM, self.dataset.digest, self.effort, self.seed, *larger)
        return self.root / f"fit-{key[:KEY_LENGTH]}"

    @team.by_leader
    def _usual_network(self) -> NetworkSize:
        """One that is stored, so that a fit made on a GPU serves on a CPU, and the reverse."""
        sizes: list[NetworkSize] = ["large", "small"]
        stored = [x for x in sizes if (self._folder(x) / "generator.safetensors").exists()]
        return stored[0] if stored else "large" if self.device.name == "cuda" else "small"

    def _file(self, part: str) -> Path:
        return self.folder / f"{part}.safetensors"

    def _key(self, test: Test) -> str:
        """Levels count by position, since their spelling is no part of the fit's key."""
        real = self.dataset.audited.attributes
        targets = {
            name: real[name].cat.categories.get_loc(value) if isinstance(value, str) else value
            for name, value in test.set.items()
        }
        return digest(targets, test.shift)[:KEY_LENGTH]

    @contextmanager
    def _locked(self) -> Iterator[Manifest]:
        with team.held_by_leader(self._opened()) as manifest:
            if not all(team.each(Path.is_dir, [self.folder] * team.size())):
                raise InputError(
                    f"Not all machines see {self.root}. Give a shared folder as --cache."
                )
            yield manifest

    @contextmanager
    def _opened(self) -> Iterator[Manifest]:
        # A folder that holds files of the user's own keeps its permissions; each fit has its own.
        ours = not self.root.is_dir() or not any(self.root.iterdir())
        for folder in [self.root, self.folder] if ours else [self.folder]:
            _make_private(folder)
        with writing_to(self.root), _lock(self.folder):
            yield Manifest(self.folder)


def store_root(config: Config, cache: Path | str | None) -> Path:
    return Path(cache) if cache else config.folder / "models"


def erase(root: Path) -> int:
    """Remove every fit and its edits, and nothing else. Returns how many fits there were."""
    folders = list(root.glob(FIT_PATTERN))
    for folder in folders:
        with _lock(folder):
            pass
        shutil.rmtree(folder)
    return len(folders)


@contextmanager
def _workplace(folder: Path) -> Iterator[Path]:
    folder.mkdir(exist_ok=True)
    with _lock(folder):
        yield folder
        for path in folder.glob("[!.]*"):
            path.unlink()
    shutil.rmtree(folder, ignore_errors=True)


def _make_private(folder: Path) -> None:
    try:
        if not (folder / ".gitignore").exists():
            folder.mkdir(0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        problem = f"The store {folder} cannot be written: {error.strerror}"
        raise InputError(f"{problem}. Choose another folder with --cache.") from error


@contextmanager
def _lock(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock", is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another run that is using {folder}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
