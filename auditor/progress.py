"""Progress on standard error: a bar with the time left, or plain lines in a log."""

import time
from collections.abc import Collection, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

T = TypeVar("T")
SECONDS_BETWEEN_LINES = 30

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


def track(items: Collection[T], title: str) -> Iterator[T]:
    """Yield the items, showing how far the work on them has come."""
    return _with_bar(items, title) if console.is_terminal else _with_lines(items, title)


def _with_bar(items: Collection[T], title: str) -> Iterator[T]:
    columns = (
        TextColumn("{task.description:<28}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, console=console, refresh_per_second=2) as progress:
        yield from progress.track(items, description=title)


def _with_lines(items: Collection[T], title: str) -> Iterator[T]:
    start = spoken = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - spoken > SECONDS_BETWEEN_LINES:
            left = (now - start) * (len(items) / done - 1)
            say(f"{title}: {done / len(items):.0%}, {left:.0f} s left")
            spoken = now
    if (seconds := time.monotonic() - start) >= 1:
        say(f"{title}: done in {seconds:.0f} s")
