"""The state of long work, kept on disk so that it can go on after the process is killed."""

import io
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch

from auditor import team
from auditor.files import write_whole

T = TypeVar("T")
SECONDS_APART = 15.0


class Checkpoint:
    """Holds tensors, numbers and containers of them. Without a path, it keeps nothing."""

    def __init__(self, path: Path | None = None) -> None:
        self.path, self.saved = path, time.monotonic()

    def __truediv__(self, name: str) -> "Checkpoint":
        """That of one part of the work."""
        return Checkpoint(self.path / name if self.path else None)

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self.saved >= SECONDS_APART

    @team.by_leader
    def load(self) -> Any:
        """What was last saved, or None if that is missing or damaged."""
        if not self.path:
            return None
        try:
            with zipfile.ZipFile(self.path) as archive:
                is_whole = archive.testzip() is None
            return torch.load(self.path, "cpu", weights_only=True) if is_whole else None
        except Exception:  # damage can fail anywhere in either reader
            return None

    def save(self, state: object) -> None:
        if self.path and team.leads():
            content = io.BytesIO()
            torch.save(state, content)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(self.path, content.getbuffer())
        self.saved = time.monotonic()

    def once(self, make: Callable[[], T]) -> T:
        """The saved result of a step, which is only taken if there is none."""
        if (result := self.load()) is None:
            self.save(result := make())
        return result  # type: ignore[no-any-return]


NO_CHECKPOINT = Checkpoint()
