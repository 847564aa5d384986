"""Writing files so that an interruption leaves nothing half-written and nothing lost."""

import errno
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from auditor.errors import InputError

REVIEWS, SIGNED = "reviews", ".signed.json"


def digest(*parts: object) -> str:
    """SHA-256 of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def as_spreadsheet_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    is_number = re.fullmatch(r"[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?|.", cell)
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) and not is_number else cell


def write_whole(path: Path, content: bytes | memoryview) -> None:
    """Afterwards the file has its old content or its new one, whatever happens."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with writing_to(path.parent), partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Report a full or closed disk as the user's to fix."""
    try:
        yield
    except OSError as error:
        problem = f"{folder} cannot be written: {error.strerror}."
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            fix = "Make room and run the command again. It goes on from where it stopped."
            raise InputError(f"{problem} {fix}") from error
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST):
            raise InputError(f"{problem} Choose another folder.") from error
        raise


@contextmanager
def scratch(parent: Path | None) -> Iterator[Path]:
    """A hidden folder that only its owner can read, and that is gone afterwards."""
    with writing_to(parent or Path(tempfile.gettempdir())):
        folder = Path(tempfile.mkdtemp(prefix=".partial-", dir=parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def refuse_clashes(out: Path, names: Sequence[str], *, overwrite: bool) -> None:
    """The first name marks a folder as this job's earlier output. Nothing else is ever replaced."""
    for folder in [out] if names[0] == "results.json" else [out / name for name in names]:
        if any(folder.glob(f"{REVIEWS}/*{SIGNED}")):
            raise InputError(f"{folder} is signed, and is never rewritten. Choose another --out.")
    clashes = [name for name in names if (out / name).exists()]
    if clashes and names[0] not in clashes:
        raise InputError(
            f"{out / clashes[0]} exists, and is not this command's output. Choose another --out."
        )
    if clashes and not overwrite:
        raise InputError(f"{out / names[0]} exists. Choose another --out, or add --overwrite.")


@contextmanager
def output_folder(out: Path, names: Sequence[str], *, overwrite: bool) -> Iterator[Path]:
    """A folder to write `names` into; they move to `out` once all of them are written."""
    swap, is_new = _Swap(out, names), not out.exists()
    with writing_to(out):
        out.mkdir(parents=True, exist_ok=True)
        swap.work.mkdir(0o700, exist_ok=True)
        try:
            lock = FileLock(swap.work / "lock").acquire(blocking=False)
        except Timeout as error:
            raise InputError(f"Another run is writing to {out}. Choose another --out.") from error
        try:
            with lock:
                try:
                    swap.undo_if_unfinished()  # of a run that was killed
                    refuse_clashes(out, names, overwrite=overwrite)
                    swap.new.mkdir()
                    yield swap.new
                    refuse_clashes(out, names, overwrite=overwrite)  # hours may have passed
                    swap.make()
                finally:
                    swap.undo_if_unfinished()
        finally:
            with suppress(OSError):
                (swap.work / "lock").unlink(missing_ok=True)
                swap.work.rmdir()
                if is_new:
                    out.rmdir()


class _Swap:
    """The first name leaves first and arrives last, so where it is, the rest is whole."""

    def __init__(self, out: Path, names: Sequence[str]) -> None:
        self.out, self.names, self.work = out, names, out / f".partial-{names[0]}"
        self.new, self.leaving, self.left = (self.work / x for x in ("new", "leaving", "left"))

    def make(self) -> None:
        for path in self.new.iterdir():
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        self.leaving.mkdir()
        _move(self.names, self.out, self.leaving)
        self.leaving.rename(self.left)
        _move(self.names[::-1], self.new, self.out)

    def undo_if_unfinished(self) -> None:
        if self.left.exists() and not (self.out / self.names[0]).exists():
            _move(self.names, self.out, self.new)
            self.left.rename(self.leaving)
        _move(self.names[::-1], self.leaving, self.out)
        for folder in (self.left, self.leaving, self.new):
            shutil.rmtree(folder, ignore_errors=True)


def _move(names: Sequence[str], source: Path, target: Path) -> None:
    for name in names:
        if (source / name).exists():
            (source / name).rename(target / name)
