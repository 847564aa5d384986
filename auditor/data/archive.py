"""The image files in a folder or a zip file, and the one that each name in a table means."""

import os
import re
import unicodedata
import zipfile
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from PIL import Image

from auditor.errors import InputError

UTF8_FLAG = 0x800


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_dir() and not zipfile.is_zipfile(path):
            raise InputError(f"{path} is neither a folder nor a zip file. Check data.images.")
        self.zip = None if path.is_dir() else zipfile.ZipFile(path)

    def read(self, file: str) -> bytes:
        return self.zip.read(file) if self.zip else (self.path / file).read_bytes()

    @cached_property
    def files(self) -> dict[PurePosixPath, str]:
        """Each file under the name that a user would see."""
        if self.zip:
            return {_normal(_shown(each)): each.filename for each in self.zip.infolist()}
        files = (
            Path(folder, name).relative_to(self.path).as_posix()
            for folder, _, names in os.walk(self.path, followlinks=True)
            for name in names
        )
        return {_normal(file): file for file in files}

    @cached_property
    def images(self) -> dict[PurePosixPath, str]:
        known = Image.registered_extensions()
        return {
            path: file
            for path, file in self.files.items()
            if path.suffix.lower() in known and not path.name.startswith("._")
        }

    def named(self, name: str) -> list[str]:
        """A name may leave out leading folders and the extension, or start with this folder."""
        path = _normal(name)
        if path in self.files:
            return [self.files[path]]
        if found := self._by_ending.get(str(path)) or self._by_ending.get(str(path).casefold()):
            return found
        return self._inside(path)

    def _inside(self, path: PurePosixPath) -> list[str]:
        """A path that leads through this folder, or through its copy on another machine."""
        own, parts = (
            self.path.absolute().with_suffix("").parts if self.zip else self.path.absolute().parts,
            path.parts,
        )
        is_foreign = bool(re.match(r"/|\w:", str(path))) and not Path(path).exists()
        for end in range(1, len(parts)):
            rest = PurePosixPath(*parts[end:])
            matched = 1 if is_foreign else end
            if parts[end - matched : end] == own[-matched:] and rest in self.files:
                return [self.files[rest]]
        return []

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        exact, folded = defaultdict(list), defaultdict(list)
        for path, file in self.images.items():
            for start in range(len(path.parts)):
                tail = "/".join(path.parts[start:])
                for ending in (tail, tail.removesuffix(path.suffix)):
                    exact[ending].append(file)
                    folded[ending.casefold()].append(file)
        return folded | exact


def _normal(name: str) -> PurePosixPath:
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/"))


def _shown(entry: zipfile.ZipInfo) -> str:
    """macOS writes names in UTF-8 without setting the flag that says so."""
    with suppress(UnicodeError):
        if not entry.flag_bits & UTF8_FLAG:
            return entry.filename.encode("cp437").decode()
    return entry.filename
