"""A changed config, and a config as TOML."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from auditor.config.loading import validated
from auditor.config.sections import Config


def with_entries(config: Config, **sections: Mapping[str, Any]) -> Config:
    """Entries of None are no change. In [model], a new source replaces the old one."""
    entries = config.model_dump(exclude_unset=True, by_alias=True)
    for name, changes in sections.items():
        given = {key: value for key, value in changes.items() if value is not None}
        outdated = ["weights_key"] * ("weights" in given) + ["hub"] * ("path" in given)
        outdated += ["record"] * ("weights" in given or "path" in given)
        kept = {key: value for key, value in entries.get(name, {}).items() if key not in outdated}
        entries[name] = kept | given
    # Its paths are already joined to the folder.
    return validated(entries, "The configuration", config.folder, joins_paths=False)


def with_extras(config: Config, extras: Sequence[str]) -> Config:
    """With those further methods too."""
    use = [*config.extras.use, *([extras] if isinstance(extras, str) else extras)]
    return with_entries(config, extras={"use": [*dict.fromkeys(use)]}) if extras else config


def config_text(config: Config, staged: Path, home: Path) -> str:
    """For a file in `home`, to which the files in `staged` will move."""

    def plain(value: Any) -> Any:
        if isinstance(value, Path):
            return path_from(staged if value.is_relative_to(staged) else home, value)
        if isinstance(value, Mapping):
            return {key: plain(each) for key, each in value.items() if each is not None}
        return [plain(each) for each in value] if isinstance(value, tuple) else value

    entries = config.model_dump(exclude_unset=True, by_alias=True)
    if config.model and config.model.factory:
        entries["model"]["code"] = config.model.code or config.folder
    return tomlkit.dumps(
        {key: each for key, each in plain(entries).items() if each not in ({}, [])}
    )


def path_from(folder: Path, path: Path) -> str:
    """A link keeps its own name, which may be all that tells its format."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 - resolve() would follow the link
    return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
