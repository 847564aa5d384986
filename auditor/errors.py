"""The one error that is the user's to fix, and the phrases its messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. Each problem names the file, the row or key, the value and the fix."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        return "\n- ".join([f"{len(self.problems)} problems:", *self.problems])


class Problems:
    """Gathers the errors of independent steps, so that the user hears of them all at once."""

    def __init__(self) -> None:
        self.found: list[str] = []

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add(error)

    def add(self, error: InputError) -> None:
        self.found += [each for each in error.problems if each not in self.found]

    def stop_if_any(self) -> None:
        if self.found:
            raise InputError(*self.found)


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, and how many are left."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def suggestion(found: object, known: Iterable[object]) -> str:
    """What the user probably meant by `found`, or else what there is to choose from."""
    names = {str(name).casefold(): repr(name) for name in known}
    nearest = get_close_matches(str(found).casefold(), names, n=1)
    if nearest:
        return f"Did you mean {names[nearest[0]]}?"
    return f"Use one of {listing(names.values(), 12)}."
