"""Figures and findings in words."""

import re
from collections.abc import Callable, Iterator

from auditor.errors import listing
from auditor.report.law import DECLARATIONS
from auditor.results import Estimate, Flips, Results, Retraining, TestPair, TestResult, Trial

UNDEFINED = "–"
YES = ("1", "yes", "true")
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


def share(value: float | None, digits: int = 2) -> str:
    return UNDEFINED if value is None else f"{value:z.{digits}f}".replace("-", "−")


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


def decision(results: Results) -> str:
    """What to call the positive decision. A bare 1 or yes takes a telling label's name."""
    label, name = results.data.label, " or ".join(results.model.positive)
    is_telling = label and label.lower() not in ("label", "class", "target", "y", "outcome")
    return str(label) if is_telling and name.lower() in YES else name


def _action(test: TestResult) -> str:
    if len(re.findall(r"(?:^|, )(?:set|shift) ", test.change)) > 1:
        return "This change"
    verb, _, rest = test.change.partition(" ")
    name, _, value = rest.rpartition(" to ")
    if verb == "set" and value.lower() in ("yes", "true", "no", "false"):
        return f"{'Adding' if value.lower() in YES else 'Removing'} {name}"
    return f"{'Setting' if verb == 'set' else 'Shifting'} {rest}"


def finding(test: TestResult, positive: str) -> str:
    """Such as: Adding ruler turned 23 in 100 decisions to “malignant”."""
    change = _action(test) + (f", where {test.where}," if test.where else "")
    up, down, target = test.up.estimate, test.down.estimate, f"“{positive}”"
    if up is None or down is None:
        return f"{change} could not be measured: {test.bias.reason}."
    if any(check.name == "visible" and not check.passed for check in test.checks):
        return f"{change} could not be tested, since the images do not show it."
    if any(check.passed is False for check in test.checks):
        if test.verdict != "fail":
            return f"{change} could not be settled, since the edits failed a check."
        change = f"Judging by real images, {change[0].lower()}{change[1:]}"
    (most, way), (least, other) = sorted([(up, "to"), (down, "away from")], reverse=True)
    if most < 0.005:
        return f"{change} turned hardly any decision.{_failing_group(test)}"
    rest = f", and {100 * least:.0f} {other} it" if least >= 0.005 else ""
    turned = f"{100 * most:.0f} in 100 decisions {way} {target}{rest}"
    return f"{change} turned {turned}.{_failing_group(test)}"


def _failing_group(test: TestResult) -> str:
    """Where only a group fails, the overall figure would not say why."""

    def excess(flips: Flips) -> float:
        return max(flips.bias.low or 0, -(flips.bias.high or 0))

    if test.verdict != "fail" or excess(test) > test.tolerance or not test.groups:
        return ""
    worst = max(test.groups, key=excess)
    net, state = worst.bias.estimate or 0, "" if worst.value in ("rose", "fell") else "is "
    way = "to it" if net > 0 else "away"
    member = f"{worst.attribute} {state}{worst.value}"
    return f" It fails where {member}: a net {100 * abs(net):.0f} in 100 turned {way}."


def next_steps(results: Results) -> Iterator[str]:
    def names(verdict: str) -> str:
        tests = (x for x in results.tests if x.verdict == verdict and not x.accepted)
        return listing((f"“{test.name}”" for test in tests), 4)

    if results.warnings:
        yield "The engineer looks into each warning above, since it may change the findings."
    if failed := names("fail"):
        yield (
            f"Hold the release, and deal with each failed test: {failed}. Either retrain the "
            "model against it or record why that effect is legitimate, and then audit again."
        )
    if unsettled := names("inconclusive"):
        yield f"Do not count {unsettled} as passed. Section 3 says what would settle each test."
    if results.verdict == "pass":
        yield "Check that the tests cover all that matters, and audit again after any change."
    if DECLARATIONS.keys() - results.declarations.keys():
        yield "The organisation adds those of the missing declarations in section 10 that apply."
    yield "The data-protection officer signs their advice, and the controller signs the decision."


def retraining_headline(record: Retraining) -> str:
    if not record.comparison:
        cost = record.trials[0].accuracy - max(
            x.accuracy for x in record.trials[2:] or record.trials[1:]
        )
        if cost <= record.budget:
            return (
                "No model was written, since each trial within the budget came to say nearly the "
                "same of every image. The model may have little to go on besides the shortcut. "
                "Raise effort under [retrain], or train it anew on data without the shortcut."
            )
        return (
            f"No model was written, since no {'λ' if record.trials[2:] else 'reweighting'} kept to "
            f"the budget of {points(record.budget)} of accuracy. "
            f"The best trial lost {points(cost)}. Allow more with --budget, or add data."
        )
    covered = [
        x for x in record.comparison.tests if x.name in record.tests and x.before and x.after
    ]
    sides = [
        [abs(getattr(x, side).bias.estimate or 0) for x in covered] for side in ("before", "after")
    ]
    before, after = (sum(side) / max(len(side), 1) for side in sides)
    accuracy = record.comparison.overall[0]
    parts = [f"The mean size of the covered biases went from {before:.3f} to {after:.3f}."] * bool(
        covered
    )
    if accuracy.after.estimate is not None:
        was, now = percent(accuracy.before.estimate), percent(accuracy.after.estimate)
        parts.append(f"Accuracy went from {was} to {now}.")
    hits, alarms = (pair.after.estimate for pair in record.comparison.overall[1:3])
    if hits is not None and alarms is not None and hits - alarms < 0.1:
        parts.append("The new model is hardly better than guessing.")
    return " ".join([*parts, f"The new model’s verdict: {record.comparison.after.verdict}."])


def real_image_reading(test: TestPair) -> str:
    if not test.before or not test.after or test.after.real_image_bias.estimate is None:
        return "not measured"
    after, before = test.after.real_image_bias, test.before.real_image_bias.estimate or 0
    low, high = after.low or 0, after.high or 0
    if max(low, -high) > test.after.tolerance:
        return "a bias remains"
    has_shrunk = abs(after.estimate or 0) < abs(before) and not low <= before <= high
    return "confirms a fall" if has_shrunk else "no clear fall"


def trial_name(trial: Trial) -> str:
    if trial.penalty is None:
        return "Original"
    return f"λ = {trial.penalty:g}" if trial.penalty else "Reweighting"


def points(value: float) -> str:
    number = f"{round(100 * value, 1):g}"
    return f"{number} point{'' if number == '1' else 's'}"


FILTERS: dict[str, Callable[..., str]] = {
    "signed": signed,
    "share": share,
    "percent": percent,
    "span": span,
    "percent_span": percent_span,
    "moment": lambda time: f"{time[:10]} {time[11:16]} UTC",
    "points": points,
    "listed": listing,
    "shown_width": lambda drawing: (
        f"{min(drawing.width / 13, 60 * drawing.width / drawing.height):.1f}rem"
    ),
    "thousands": "{:,}".format,
    "hundred": lambda value: f"{100 * value:.0f}",
    "width": lambda value: f"{min(value, 1):.1%}",
    "tint": lambda value: f"rgb(240, 120, 45, {min(2 * abs(value), 0.8):.2f})",
}
