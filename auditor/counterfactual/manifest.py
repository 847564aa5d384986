"""Which files of a fit are finished, and whether they are still as they were written."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from auditor import team
from auditor.errors import InputError
from auditor.files import file_digest, write_whole
from auditor.progress import say

FORMAT = 2


class Manifest:
    """Read and changed only under the fit's lock, which the leader holds."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / "manifest.json"
        self.hashes: dict[str, str] = {}
        if not self.path.exists():
            self._adopt_format_1()
            return
        try:
            content = json.loads(self.path.read_bytes())
            stored, self.hashes = int(content["format"]), dict(content["sha256"])
        except (ValueError, KeyError, TypeError):
            say(f"{self.path} is damaged, so the fit is made again")
            return
        if stored > FORMAT:
            raise InputError(
                f"{folder} has format {stored}, from a later release. Upgrade, or use another "
                "--cache."
            )

    @team.by_leader
    def has(self, *files: Path) -> bool:
        """Whether all of the files are finished and intact."""
        for file in files:
            recorded = self.hashes.get(self._name(file))
            if not recorded or not file.is_file():
                return False
            if file_digest(file) != recorded:
                say(f"{file} is damaged, and is made again")
                return False
        return True

    @team.by_leader
    def add(self, *files: Path) -> None:
        self.hashes |= {self._name(file): file_digest(file) for file in files}
        self._save()

    @team.by_leader
    def drop(self, folders: Iterable[Path]) -> None:
        for folder in folders:
            inside = f"{self._name(folder)}/"
            self.hashes = {k: each for k, each in self.hashes.items() if not k.startswith(inside)}
            self._save()
            shutil.rmtree(folder)

    def _name(self, file: Path) -> str:
        return file.relative_to(self.folder).as_posix()

    def _save(self) -> None:
        content = json.dumps({"format": FORMAT, "sha256": self.hashes}, indent=1)
        write_whole(self.path, content.encode())

    def _adopt_format_1(self) -> None:
        """It has the same files and no manifest, so those that open are taken as intact."""
        patterns = "*.safetensors", "edit-*/figures.safetensors", "edit-*/images.npy"
        self.add(*(file for each in patterns for file in self.folder.glob(each) if _opens(file)))


def _opens(file: Path) -> bool:
    try:
        load_file(file) if file.suffix == ".safetensors" else np.load(file, mmap_mode="r")
    except (SafetensorError, ValueError, EOFError):
        return False
    return True
