"""The files that each job writes."""

import csv
from collections.abc import Sequence
from pathlib import Path

from auditor.files import as_spreadsheet_text, file_digest
from auditor.report import for_ci
from auditor.report.pages import render, write_pages
from auditor.results import Annex, Comparison, Explanation, Picture, Results, Retraining

RENDERED = ("report.html", "report.pdf", "report.md", "report.junit.xml")
ANNEXED = ("pictures.json", "pictures.html", "pictures.pdf", "pictures.csv")
REPORTED = ("results.json", *RENDERED, *ANNEXED)
RETRAINED = (
    *("retraining.json", "report.html", "report.pdf", "audit.toml", "before", "after"),
    *("model.safetensors", "model.pt2", "model.pt", "model", "concepts.safetensors"),
)
EXPLAINED = ("explanation.json", "explanation.html", "explanation.pdf")
COMPARED = ("comparison.html", "comparison.pdf")


def write_report(source: Path, folder: Path, *, annex: bool = False) -> None:
    """From the results as they are stored at `source`, whose hash the report states."""
    results = Results.load(source)
    page = render("report", results=results, annex=annex, results_hash=file_digest(source))
    write_pages(folder / "report.html", page)
    (folder / "report.md").write_bytes(for_ci.markdown(results).encode())
    (folder / "report.junit.xml").write_bytes(for_ci.junit(results))


def write_annex(results: Results, annex: Annex, folder: Path) -> None:
    annex.save(folder / "pictures.json")
    write_pages(folder / "pictures.html", render("pictures", results=results, annex=annex))
    if annex.effects:
        with (folder / "pictures.csv").open("w", encoding="utf-8", newline="") as file:
            writer, columns = csv.writer(file), list(annex.effects.values())
            writer.writerow(["row", *map(as_spreadsheet_text, annex.effects)])
            writer.writerows([row, *(each[row] for each in columns)] for row in sorted(columns[0]))
    _keep_private(folder, "pictures")


def write_retraining(record: Retraining, folder: Path) -> None:
    write_pages(folder / "report.html", render("retraining", record=record))


def write_comparison(comparison: Comparison, folder: Path) -> None:
    write_pages(folder / "comparison.html", render("comparison", comparison=comparison))


def write_explanation(
    explanation: Explanation, picture: Picture, edits: Sequence[Picture], folder: Path
) -> None:
    explanation.save(folder / "explanation.json")
    page = render("explanation", explanation=explanation, picture=picture, edits=edits)
    write_pages(folder / "explanation.html", page)
    _keep_private(folder, "explanation")


def _keep_private(folder: Path, name: str) -> None:
    for path in folder.glob(f"{name}.*"):
        path.chmod(0o600)
