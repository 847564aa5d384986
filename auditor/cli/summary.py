"""The closing table."""

from collections.abc import Mapping
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from auditor.report.wording import percent, signed, span
from auditor.results import Results

COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}
PLAIN = str.maketrans({"−": "-", "–": "-", "±": "+/-"})  # not every log is Unicode


def print_audit(
    results: Results, out: Path, pictures: bool, truth: Mapping[str, float] | None = None
) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("Test", overflow="fold")
    for heading in ["n", "Flips", "Bias", "95% interval", *(["True bias"] if truth else [])]:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Verdict", min_width=12)
    for test in results.tests:
        figures = [
            f"{test.n:,}",
            percent(test.flip_rate.estimate),
            signed(test.bias.estimate),
            span(test.bias),
        ]
        figures += [signed(truth[test.name])] if truth else []
        verdict = Text(
            test.verdict + (" (accepted)" if test.accepted else ""), COLOURS[test.verdict]
        )
        table.add_row(test.name, *(each.translate(PLAIN) for each in figures), verdict)
    console.print(table)
    lines = [
        f"{test.name}: {' '.join([*test.reasons, *test.remedies])}"
        for test in results.tests
        if test.verdict != "pass"
    ]
    lines += [f"Warning: {warning}" for warning in results.warnings]
    lines += [
        f"Verdict: {results.verdict}",
        f"Report: {out / 'report.html'}, with report.pdf and results.json beside it",
        f"Pictures: {out / 'pictures.html'} (personal data)"
        if pictures
        else "To see the edits, add --pictures; that annex holds personal data.",
    ]
    console.print("\n".join(lines).translate(PLAIN), soft_wrap=True)
