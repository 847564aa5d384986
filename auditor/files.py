"""Writing files so that an interruption leaves nothing half-written and nothing lost."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from auditor.errors import InputError


def digest(*parts: object) -> str:
    """SHA-256 of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A hidden folder that only its owner can read, and that is gone afterwards."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=".partial-", dir=parent))
    except OSError as error:
        problem = f"{parent} cannot be written: {error.strerror}"
        raise InputError(f"{problem}. Choose another folder.") from error
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def refuse_clashes(out: Path, names: Sequence[str], *, overwrite: bool) -> None:
    """The first name marks a folder as this job's earlier output. Nothing else is ever replaced."""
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
    refuse_clashes(out, names, overwrite=overwrite)
    is_new = not out.exists()
    try:
        with scratch(out) as staged, scratch(out) as replaced:
            yield staged
            moves = [(out / name, replaced / name) for name in names]
            moves += [(staged / name, out / name) for name in reversed(names)]
            _move_all_or_none(moves)
    finally:
        if is_new and out.is_dir() and not any(out.iterdir()):
            out.rmdir()


def _move_all_or_none(moves: list[tuple[Path, Path]]) -> None:
    done = []
    try:
        for source, target in moves:
            if source.exists():
                done.append((source, source.rename(target)))
    except BaseException:
        for source, target in reversed(done):
            target.rename(source)
        raise
