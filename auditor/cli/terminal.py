"""Standard output, on which users' text stays text."""

from rich import box
from rich.console import Console
from rich.table import Table

# Not every log is Unicode.
PLAIN = str.maketrans(dict(zip("−–×’“”", '--x\'""', strict=True)) | {"±": "+/-", "λ": "lambda"})


def show(*parts: str | Table) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for part in parts:
        if isinstance(part, str):
            console.print(_printable(part).translate(PLAIN), soft_wrap=True)
        else:
            console.print(part)


def _printable(text: str) -> str:
    """A line break or an escape code in a signer's words must not pass for a line of ours."""
    return "".join(each if each.isprintable() else " " for each in text)


def table_of_tests(*figures: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("Test", overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    return table
