"""HTML and PDF from the same templates."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

import jinja2

from auditor.files import as_spreadsheet_text
from auditor.report import diagnosis, figures, views, wording
from auditor.report.pictures import Annex, Picture
from auditor.results import Explanation, Results, Retraining

REPORTED = (
    *("results.json", "report.html", "report.pdf"),
    *("pictures.html", "pictures.pdf", "pictures.csv"),
)
RETRAINED = (
    *("retraining.json", "report.html", "report.pdf", "audit.toml", "before", "after"),
    *("model.safetensors", "model.pt2", "model.pt", "model"),
)
EXPLAINED = ("explanation.json", "explanation.html", "explanation.pdf")
NO_PANGO = (
    "There is no PDF, since Pango is missing. The HTML and JSON are complete. Install it with "
    "'apt install libpango-1.0-0 libpangoft2-1.0-0' or 'brew install pango'."
)

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the templates inside the package, and a checkout beside it.
TEMPLATES = (
    _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent / "templates"
)


def can_write_pdf() -> bool:
    try:
        with redirect_stdout(io.StringIO()):  # WeasyPrint prints advice of its own
            import weasyprint  # noqa: F401
    except OSError:
        return False
    return True


def write_report(results: Results, folder: Path, *, annex: bool = False) -> None:
    _write("report", folder, results=results, annex=annex)


def write_annex(results: Results, annex: Annex, folder: Path) -> None:
    _write("pictures", folder, results=results, annex=annex)
    if annex.effects is not None:
        table = annex.effects.sort_index().round(4).rename(columns=as_spreadsheet_text)
        table.to_csv(folder / "pictures.csv", index_label="row")
    _keep_private(folder, "pictures")


def write_retraining(record: Retraining, folder: Path) -> None:
    record.save(folder / "retraining.json")


def write_explanation(
    explanation: Explanation, picture: Picture, edits: Sequence[Picture], folder: Path
) -> None:
    explanation.save(folder / "explanation.json")
    _write("explanation", folder, explanation=explanation, picture=picture, edits=edits)
    _keep_private(folder, "explanation")


@cache
def environment() -> jinja2.Environment:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.globals |= {
        "diagnosis": diagnosis,
        "figures": figures,
        "views": views,
        "wording": wording,
    }
    pages.filters |= wording.FILTERS
    return pages


def _write(name: str, folder: Path, **values: object) -> None:
    page = environment().get_template(f"{name}.html").render(values)
    (folder / f"{name}.html").write_text(page, encoding="utf-8")
    if not can_write_pdf():
        return
    import weasyprint

    fetcher = weasyprint.URLFetcher(allowed_protocols={"data"})
    weasyprint.HTML(string=page, url_fetcher=fetcher).write_pdf(folder / f"{name}.pdf")


def _keep_private(folder: Path, name: str) -> None:
    for path in folder.glob(f"{name}.*"):
        path.chmod(0o600)
