"""A TOML file with comments, written line by line."""

from collections.abc import Mapping
from typing import Any

import tomlkit


class Draft:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.guesses: list[str] = []

    @property
    def text(self) -> str:
        return "\n".join(self.lines) + "\n"

    def section(self, title: str) -> None:
        self.lines += ["", title]

    def note(self, text: str) -> None:
        self.lines.append(_comment(text))

    def entries(self, entries: Mapping[str, Any]) -> None:
        self.lines += [_entry(key, value) for key, value in entries.items()]

    def guess(self, key: str, value: Any, reason: str, write: bool = True) -> None:
        """A value of None leaves the key out."""
        entry = f"no {key}" if value is None else _entry(key, value)
        self.guesses.append(f"{entry if len(entry) < 200 else key}: {reason}.")
        if value is None or not write:
            self.note(f"Guess, {entry}: {reason}")
        else:
            self.lines.append(f"{entry}  {_comment(f'Guess: {reason}')}")

    def left_out(self, key: str, value: Any, reason: str, tell: bool = True) -> None:
        self.note(f"{_entry(key, value)}  # Left out: {reason}")
        self.guesses += [f"{key} is left out: {reason}."] if tell else []

    def extend(self, other: "Draft") -> None:
        self.lines += other.lines
        self.guesses += other.guesses


def _entry(key: str, value: Any) -> str:
    if isinstance(value, Mapping):
        shown = "{ " + ", ".join(_entry(*each) for each in value.items()) + " }"
    else:
        shown = tomlkit.item(value).as_string()
    return f"{tomlkit.key(key).as_string()} = {shown}"


def _comment(text: str) -> str:
    """A line break in a column's name must not end the comment."""
    return "# " + "".join(each if each.isprintable() else " " for each in text)
