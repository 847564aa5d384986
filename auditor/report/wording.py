"""Figures and findings in words."""

from collections.abc import Callable

from auditor.results import Estimate, Results, TestResult

UNDEFINED = "–"
CHECK_TITLES = {
    "visible": "Visible in the images",
    "reach": "Reached its target",
    "leakage": "Nothing else moved",
    "support": "Supported by the data",
    "realism": "Looks real",
    "round_trip": "Changing back restores",
}


def signed(value: float | None, digits: int = 3) -> str:
    if value is None:
        return UNDEFINED
    return f"{value:+.{digits}f}".replace("-", "−") if round(value, digits) else f"{0:.{digits}f}"


def share(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:z.2f}".replace("-", "−")


def percent(value: float | None, digits: int = 1) -> str:
    return UNDEFINED if value is None else f"{value:.{digits}%}"


def span(figure: Estimate) -> str:
    return UNDEFINED if figure.low is None else f"{signed(figure.low)} to {signed(figure.high)}"


def percent_span(figure: Estimate) -> str:
    if figure.low is None or figure.high is None:
        return ""
    return f"{100 * figure.low:.1f} to {100 * figure.high:.1f}"


def headline(results: Results) -> str:
    verdicts = [test.verdict for test in results.tests if not test.accepted]
    count, total = verdicts.count(results.verdict), len(verdicts)
    tests = (
        "The one test"
        if total == 1
        else f"{'All' if count == total else f'{count} of'} {total} tests"
    )
    return {
        "fail": f"{tests} found that the model's decisions move by more than the tolerance.",
        "pass": f"{tests} found that the model's decisions stay within the tolerance.",
        "inconclusive": f"{tests} could not be settled, and none failed.",
    }[results.verdict]


def finding(test: TestResult, positive: tuple[str, ...]) -> str:
    if test.up.estimate is None or test.down.estimate is None:
        return "No audited image is eligible."
    up, down = (
        f"{100 * rate:.{0 if rate >= 0.095 else 1}f}"
        for rate in (test.up.estimate, test.down.estimate)
    )
    return f"Of 100 decisions, {up} turned to “{' or '.join(positive)}” and {down} turned away."


FILTERS: dict[str, Callable[..., str]] = {
    "signed": signed,
    "share": share,
    "percent": percent,
    "span": span,
    "percent_span": percent_span,
    "thousands": "{:,}".format,
    "hundred": lambda value: f"{100 * value:.0f}",
    "width": lambda value: f"{min(value, 1):.1%}",
    "tint": lambda value: f"rgb(240, 120, 45, {min(2 * abs(value), 0.8):.2f})",
}
