"""What several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
PATH = click.Path(exists=True, path_type=Path)

config_argument = click.argument("config", type=FILE)
out_option = click.option("--out", type=FOLDER, required=True, help="The folder to write to.")
cache_option = click.option(
    "--cache", type=FOLDER, help="The store of fits and edits.  [default: models/ beside CONFIG]"
)
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace earlier output in --out."
)


def extra_option(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(
        "--extra",
        "extras",
        multiple=True,
        type=click.Choice(names),
        help="A further method to run.",
    )
