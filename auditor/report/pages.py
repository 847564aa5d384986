"""The templates, as HTML and as PDF."""

import io
import logging
from contextlib import redirect_stdout
from functools import cache
from logging.handlers import BufferingHandler
from pathlib import Path

import jinja2

from auditor.progress import say
from auditor.report import diagnosis, figures, graph, law, views, wording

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


def render(template: str, **values: object) -> str:
    return _environment().get_template(f"{template}.html").render(values)


def write_pages(path: Path, page: str) -> None:
    """The page at `path`, and an archival PDF beside it. Rendering fetches and opens nothing."""
    path.write_bytes(page.encode(errors="replace"))
    if not can_write_pdf():
        return
    import weasyprint

    fetcher, log = weasyprint.URLFetcher(allowed_protocols={"data"}), BufferingHandler(10**6)
    logging.getLogger("weasyprint").addHandler(log)
    try:
        document = weasyprint.HTML(string=page, url_fetcher=fetcher)
        document.write_pdf(path.with_suffix(".pdf"), pdf_variant="pdf/a-3u", pdf_tags=True)
    finally:
        logging.getLogger("weasyprint").removeHandler(log)
    if any(".notdef" in each.getMessage() for each in log.buffer):
        say(
            f"Warning: no installed font has some letters of {path.stem}.pdf. Install one, such "
            "as Noto, and run 'auditor report'."
        )


@cache
def _environment() -> jinja2.Environment:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = diagnosis, figures, graph, law, views, wording
    pages.globals |= {each.__name__.rpartition(".")[2]: each for each in helpers}
    pages.filters |= wording.FILTERS
    return pages
