"""Reading a config, and putting each of its mistakes into words."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pydantic
from pydantic_core import ErrorDetails

from auditor.config import sections
from auditor.config.sections import Config
from auditor.errors import InputError, suggestion

ConfigSource = Config | Mapping[str, Any] | Path | str
SECTIONS: dict[object, type[sections.Section]] = {
    "data": sections.Data,
    "model": sections.Model,
    "attributes": sections.Attribute,
    "test": sections.Test,
    "generator": sections.GeneratorSettings,
    "diagnostics": sections.DiagnosticSettings,
    "extras": sections.ExtraSettings,
    "prior": sections.Prior,
    "retrain": sections.RetrainSettings,
    "declarations": sections.Declarations,
}


def load_config(source: ConfigSource) -> Config:
    """From a TOML file, whose paths are relative to it, or from the same entries as a dict."""
    return source if isinstance(source, Config) else validated(*_entries(source))


def usable_part(source: Mapping[str, Any] | Path | str) -> Config | None:
    """A faulty config without its faulty sections, so that the rest can still be checked."""
    entries, title, folder = _entries(source)
    needed = {key: entries[key] for key in ("data", "attributes") if key in entries}
    config = None
    for key in ("seed", "generator", "model", "test"):
        with suppress(InputError):
            trial = needed | ({key: entries[key]} if key in entries else {})
            config, needed = validated(trial, title, folder), trial
    return config


def _entries(source: Mapping[str, Any] | Path | str) -> tuple[Mapping[str, Any], str, Path]:
    if isinstance(source, Mapping):
        return source, "The configuration", Path()
    try:
        entries = tomllib.loads(Path(source).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{source} cannot be read: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise InputError(f"{source} is not TOML in UTF-8: {error}. Correct it there.") from error
    return entries, str(source), Path(source).parent


def validated(
    entries: Mapping[str, Any], title: str, folder: Path, joins_paths: bool = True
) -> Config:
    try:
        return Config.model_validate(
            entries, context={"folder": folder, "base": folder if joins_paths else ""}
        )
    except pydantic.ValidationError as error:
        problems = [problem for each in error.errors() for problem in _in_words(each)]
        endings = ("" if problem.endswith((".", "?")) else "." for problem in problems)
        lines = (f"{title}: {line}{end}" for line, end in zip(problems, endings, strict=True))
        raise InputError(*dict.fromkeys(lines)) from error


def _in_words(error: ErrorDetails) -> Iterator[str]:
    keys = error["loc"]
    if error["type"] == "extra_forbidden":
        section = sections.Range if "where" in keys[2:-1] else SECTIONS.get(keys[0], Config)
        known = [field.alias or name for name, field in section.model_fields.items()]
        problem = f"unknown key {keys[-1]!r}. {suggestion(keys[-1], known)}"
        yield f"{_place(keys[:-1])}: {problem}".removeprefix(": ")
    elif error["type"] == "value_error":
        cause = error["ctx"]["error"]
        for problem in cause.problems if isinstance(cause, InputError) else [cause]:
            yield f"{_place(keys)}: {problem}".removeprefix(": ")
    elif error["type"] == "missing":
        yield f"{_place(keys)} is missing. Add it"
    else:
        yield f"{_place(keys)} is {error['input']!r}. {error['msg']}"


def _place(keys: tuple[int | str, ...]) -> str:
    return "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in keys)[1:]
