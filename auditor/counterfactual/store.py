"""Fits and edits on disk, keyed by content, so that a second classifier pays for neither."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from auditor.config import Config, Test
from auditor.counterfactual.abduction import Generator
from auditor.counterfactual.action import AttributeSCM
from auditor.counterfactual.edits import Edits, Plan, write_edits
from auditor.counterfactual.model import CounterfactualModel, fit_parts, load_model, load_probe
from auditor.data.dataset import Dataset
from auditor.device import Device, repeatable
from auditor.errors import InputError
from auditor.files import digest, scratch
from auditor.probes.probe import Readings
from auditor.progress import say

ALGORITHM = 1  # raise it with any change to how a fit or an edit is made
KEY_LENGTH = 20
FIT_PATTERN = "fit-" + "[0-9a-f]" * KEY_LENGTH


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
        self.effort, self.seed = config.generator.effort, config.seed
        key = digest(ALGORITHM, dataset.digest, self.effort, self.seed)
        self.folder = root / f"fit-{key[:KEY_LENGTH]}"

    def fit(self) -> None:
        """Fit whatever is missing."""
        with self._locked():
            fit_parts(
                self.dataset,
                self.scm,
                self.folder,
                device=self.device,
                effort=self.effort,
                seed=self.seed,
                built_in=self.generator is None,
            )

    @cached_property
    def scm(self) -> AttributeSCM:
        return AttributeSCM(self.dataset.graph, self.dataset.fitting.attributes)

    @cached_property
    def model(self) -> CounterfactualModel:
        self.fit()
        return load_model(
            self.dataset.fitting, self.scm, self.folder, self.device, self.seed, self.generator
        )

    def real_readings(self) -> Readings:
        """The judge's readings of the real audited images."""
        self.fit()
        judge = load_probe(self.dataset.fitting, self.folder / "judge.safetensors", self.device)
        return judge.read(self.dataset.audited.images)

    def generator_digest(self) -> str:
        if self.generator:
            return f"the caller's own {type(self.generator).__name__}"
        return hashlib.sha256((self.folder / "generator.safetensors").read_bytes()).hexdigest()

    @contextmanager
    def edits(self, tests: Sequence[Test]) -> Iterator[list[Edits | None]]:
        """Each test's edits, made if they are missing; None where it changes no row."""
        self.fit()
        audited = self.dataset.audited
        plans = [Plan.of(test, self.scm, audited.attributes, self.seed) for test in tests]
        with scratch(self.folder) as temporary:
            home = temporary if self.generator else self.folder
            folders = [home / f"edit-{self._key(test)}" for test in tests]
            with self._locked():
                self._write_missing(dict(zip(folders, zip(tests, plans, strict=True), strict=True)))
            yield [
                Edits.load(folder, plan) if len(plan.rows) else None
                for folder, plan in zip(folders, plans, strict=True)
            ]

    def _write_missing(self, wanted: dict[Path, tuple[Test, Plan]]) -> None:
        missing = [
            each for each, (_, plan) in wanted.items() if len(plan.rows) and not each.exists()
        ]
        if not missing:
            return
        with scratch(self.folder) as staged, repeatable(self.seed):
            for folder in missing:
                (staged / folder.name).mkdir()
            work = {staged / folder.name: wanted[folder] for folder in missing}
            write_edits(self.model, self.dataset.audited, work, self.seed)
            for folder in missing:
                (staged / folder.name).rename(folder)

    def _key(self, test: Test) -> str:
        """Levels count by position, since their spelling is no part of the fit's key."""
        real = self.dataset.audited.attributes
        targets = {
            name: real[name].cat.categories.get_loc(value) if isinstance(value, str) else value
            for name, value in test.set.items()
        }
        return digest(targets, test.shift)[:KEY_LENGTH]

    @contextmanager
    def _locked(self) -> Iterator[None]:
        # A folder that holds files of the user's own keeps its permissions; each fit has its own.
        ours = not self.root.is_dir() or not any(self.root.iterdir())
        for folder in [self.root, self.folder] if ours else [self.folder]:
            _make_private(folder)
        with _lock(self.folder):
            yield


def erase(root: Path) -> int:
    """Remove every fit and its edits, and nothing else. Returns how many fits there were."""
    folders = list(root.glob(FIT_PATTERN))
    for folder in folders:
        with _lock(folder):
            pass
        shutil.rmtree(folder)
    return len(folders)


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
