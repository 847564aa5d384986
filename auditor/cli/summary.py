"""What each job prints at its end."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from rich.text import Text

from auditor.cli.terminal import PLAIN, show, table_of_tests
from auditor.report import diagnosis
from auditor.report.wording import percent, retraining_headline, signed, span
from auditor.results import Comparison, Explanation, Results, Retraining

COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}


def print_audit(
    results: Results, out: Path, pictures: bool, truth: Mapping[str, float] | None = None
) -> None:
    table = table_of_tests("n", "Flips", "Bias", "95% interval", *(["True bias"] if truth else []))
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
    show(table)
    lines = [
        f"{test.name}: {' '.join([*test.reasons, *test.remedies])}"
        for test in results.tests
        if test.verdict != "pass"
    ]
    lines += diagnosis.summary(results.diagnostics) if results.diagnostics else []
    lines += [f"Warning: {warning}" for warning in results.warnings]
    lines += [
        f"Verdict: {results.verdict}",
        f"Report: {out / 'report.html'}, with "
        f"{'report.pdf and ' if (out / 'report.pdf').exists() else ''}results.json beside it",
        f"Pictures: {out / 'pictures.html'} (personal data)"
        if pictures
        else "To see the edits, add --pictures; that annex holds personal data.",
    ]
    show(*lines)


def print_explanation(explanation: Explanation, out: Path) -> None:
    changes = [explanation.changes[place] for place in diagnosis.decisive(explanation)]
    lines = [f"{diagnosis.what_if(x, explanation)} {diagnosis.TRUST[x.trust]}" for x in changes]
    show(
        f"Decision: {explanation.decision}",
        *(lines or ["No single change that could be tried alters it."]),
        f"Explanation: {out / 'explanation.html'} (personal data)",
    )


def print_comparison(
    comparison: Comparison, truth: Mapping[str, tuple[float, float]] | None = None
) -> None:
    table = table_of_tests("Bias before", "After", *(["True before", "After"] if truth else []))
    table.add_column("Verdict")
    for test in comparison.tests:
        sides = test.before, test.after
        biases = [side.bias.estimate if side else None for side in sides] + list(
            truth[test.name] if truth else ()
        )
        verdicts = " to ".join(side.verdict if side else "untested" for side in sides)
        table.add_row(test.name, *(signed(each).translate(PLAIN) for each in biases), verdicts)
    show(
        table,
        *(
            f"{pair.name}: {percent(pair.before.estimate)} to {percent(pair.after.estimate)}"
            for pair in comparison.overall[:1]
            if pair.after.estimate is not None
        ),
        *(f"Worse: {line}" for line in comparison.worse),
        *(f"Note: {line}" for line in comparison.caveats),
    )


def print_retraining(
    record: Retraining, out: Path, truth: Mapping[str, tuple[float, float]] | None = None
) -> None:
    if record.comparison:
        print_comparison(record.comparison, truth)
    show(retraining_headline(record), f"Before and after: {out / 'report.html'}")
    if record.comparison:
        config = shlex.quote(str(out / "audit.toml"))
        show(f"To audit it with a second generator: auditor audit {config} --out DIR")
