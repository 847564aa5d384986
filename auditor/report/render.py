"""HTML and PDF from the same templates."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import jinja2

from auditor.report import wording
from auditor.report.chart import Axis
from auditor.report.pictures import Gallery
from auditor.results import Check, GroupMetrics, Results, TestResult

REPORTED = ("results.json", "report.html", "report.pdf", "pictures.html", "pictures.pdf")
INTERSECTIONS_SHOWN, GROUPS_SHOWN = 12, 8

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the templates inside the package, and a checkout beside it.
TEMPLATES = (
    _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent / "templates"
)


NO_PANGO = (
    "There is no PDF, since Pango is missing. The HTML and JSON are complete. Install it with "
    "'apt install libpango-1.0-0 libpangoft2-1.0-0' or 'brew install pango'."
)


def can_write_pdf() -> bool:
    try:
        with redirect_stdout(io.StringIO()):  # WeasyPrint prints advice of its own
            import weasyprint  # noqa: F401
    except OSError:
        return False
    return True


def write_report(results: Results, folder: Path, *, annex: bool = False) -> None:
    pairs = [each for each in results.group_metrics if len(each.group) > 1]
    _write(
        "report",
        folder,
        results=results,
        annex=annex,
        axis=Axis.of(results.tests),
        single_groups=[each for each in results.group_metrics if len(each.group) == 1],
        intersections=sorted(pairs, key=_impact)[:INTERSECTIONS_SHOWN],
        intersection_count=len(pairs),
        shown_groups={
            test.name: sorted(test.groups, key=lambda group: -abs(group.bias.estimate or 0))[
                :GROUPS_SHOWN
            ]
            for test in results.tests
        },
        shown_checks={test.name: _notable_checks(test) for test in results.tests},
    )


def write_annex(results: Results, galleries: Sequence[Gallery], folder: Path) -> None:
    _write("pictures", folder, results=results, galleries=galleries)
    for path in folder.glob("pictures.*"):
        path.chmod(0o600)


def _impact(metrics: GroupMetrics) -> float:
    return metrics.impact_ratio.high or 0


def _notable_checks(test: TestResult) -> list[Check]:
    """All of them, except that side effects which pass are shown by the largest alone."""
    passing = [check for check in test.checks if check.name == "leakage" and check.passed]
    lesser = sorted(passing, key=lambda check: check.value or 0)[:-1]
    return [check for check in test.checks if check not in lesser]


def _write(name: str, folder: Path, **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "signed": wording.signed,
        "percent": wording.percent,
        "span": wording.span,
        "percent_span": wording.percent_span,
        "thousands": "{:,}".format,
    }
    page = environment.get_template(f"{name}.html").render(values, wording=wording)
    (folder / f"{name}.html").write_text(page, encoding="utf-8")
    if not can_write_pdf():
        return
    import weasyprint

    fetcher = weasyprint.URLFetcher(allowed_protocols={"data"})
    weasyprint.HTML(string=page, url_fetcher=fetcher).write_pdf(folder / f"{name}.pdf")
