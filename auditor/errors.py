"""The one error that is the user's to fix, and the phrases its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the file, the row or key, the value and the fix."""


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
