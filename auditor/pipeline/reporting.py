"""The jobs that need only stored results, and no torch."""

import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from auditor.files import output_folder
from auditor.progress import say
from auditor.report.comparison import compare_results
from auditor.results import Comparison, Results, Retraining

Folder = Path | str


def render_report(folder: Folder, out: Folder | None = None, *, overwrite: bool = False) -> Path:
    """Render an audit's or a retraining's report again, and return its HTML file.

    A signed folder is never rewritten; `out` gets a copy of its results and the new report.
    """
    from auditor.report.render import RENDERED, write_report, write_retraining

    folder, home = Path(folder), Path(out or folder)
    is_retraining = (folder / "retraining.json").exists() and not (folder / "results.json").exists()
    source = folder / ("retraining.json" if is_retraining else "results.json")
    stored = Retraining.load(source) if is_retraining else Results.load(source)
    with staging(home, (source.name, *RENDERED), overwrite or not out) as staged:
        assert staged
        copy = Path(shutil.copy(source, staged))
        if isinstance(stored, Retraining):
            write_retraining(stored, staged)
        else:
            write_report(copy, staged, annex=(home / "pictures.html").exists())
    return home / "report.html"


def compare(
    before: Folder, after: Folder, out: Folder | None = None, *, overwrite: bool = False
) -> Comparison:
    """Two audits side by side. `out` gets the same as HTML and PDF."""
    comparison = compare_results(*(Results.load(Path(x, "results.json")) for x in (before, after)))
    if out:
        from auditor.report.render import COMPARED, write_comparison

        with staging(out, COMPARED, overwrite) as staged:
            assert staged
            write_comparison(comparison, staged)
    return comparison


def staging(
    out: Folder | None, names: Sequence[str], overwrite: bool
) -> AbstractContextManager[Path | None]:
    """Where a job writes pages, if it is to write any. It warns first if they will lack a PDF."""
    if out is None:
        return nullcontext()
    from auditor.report.pages import NO_PANGO, can_write_pdf

    if not can_write_pdf():
        say(f"Warning: {NO_PANGO}")
    return output_folder(Path(out), names, overwrite=overwrite)
