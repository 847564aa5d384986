"""What `init` and `check` print."""

import shlex

from auditor.cli.terminal import show, table_of_tests
from auditor.preflight.check import Checkup
from auditor.preflight.needs import ASSUMED_FLIPS
from auditor.preflight.starter import NEW_ROWS, Started


def print_start(started: Started) -> None:
    show(
        f"Wrote {started.path}. Read these guesses, and correct them there:",
        *(f"- {guess}" for guess in started.guesses),
        NEW_ROWS,
        f"Next: auditor check {shlex.quote(str(started.path))}",
    )


def print_checkup(checkup: Checkup) -> None:
    table, seconds = table_of_tests("Eligible rows", "A pass needs", ""), checkup.seconds
    for test in checkup.tests:
        remark = "too few" if test.eligible < test.needed else ""
        table.add_row(test.name, f"{test.eligible:,}", f"{test.needed:,}", remark)
    _, height, width = checkup.image_shape
    again = f" Each further model then takes about {_duration(seconds.scoring)}."
    show(
        f"The config, the data and {checkup.model} can be audited.",
        f"Split {checkup.split}: {checkup.fitting_rows:,} rows to fit on and "
        f"{checkup.audited_rows:,} to audit, edited at {width}×{height} pixels.",
        table,
        f"The need is for a model with no bias, if the edits work and flip {ASSUMED_FLIPS:.0%} of "
        "its decisions at most.",
        f"The audit will take about {_duration(seconds.total)} on this machine."
        + (again if seconds.total > seconds.scoring else ""),
        *(f"Warning: {warning}" for warning in checkup.warnings),
        NEW_ROWS,
    )


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(10, round(seconds, -1)):.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"
