"""From figures and checks to pass, fail or inconclusive, with what would settle it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from auditor.results import Check, Estimate, Flips, Group, TestResult, Verdict

FEWEST_ROWS = 100
LONGER_FIT = "Fit for longer (effort = 3 under [generator]), or on more images."
REMEDIES = {
    "visible": "Check the attribute's column. If it is right, images cannot test this attribute; "
    "see the group metrics instead.",
    "reach": LONGER_FIT,
    "leakage": "Add fitting images in which these attributes vary apart, or fit for longer.",
    "support": "Add images with that level to the fitting rows.",
    "realism": LONGER_FIT,
    "round_trip": LONGER_FIT,
}


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    reasons: tuple[str, ...]
    remedies: tuple[str, ...] = ()


@dataclass(frozen=True)
class Evidence:
    """What a verdict weighs besides the figures."""

    counted: Estimate  # the bias from the edits, with its sampling error alone
    failed_checks: Sequence[Check] = ()
    disputed: bool = False
    is_constant: bool = False
    has_label: bool = True


def rule(flips: Flips, groups: Sequence[Group], tolerance: float, evidence: Evidence) -> Ruling:
    if not flips.n:
        remedy = "Audit images that meet its where, and whose attributes it would change."
        return Ruling("inconclusive", ("The test changes no audited image.",), (remedy,))
    if flips.bias.estimate is None:
        reason = "Only a few subjects are eligible, and a figure could give one of them away."
        return Ruling(
            "inconclusive", (reason,), (f"Audit {FEWEST_ROWS} eligible subjects or more.",)
        )
    if evidence.is_constant:
        reason = "The model gives every real image the same decision."
        remedy = "Check its weights, classes, output, threshold and normalisation."
        return Ruling("inconclusive", (reason,), (remedy,))
    findings, failed = tuple(_findings(flips, groups, tolerance)), evidence.failed_checks
    if findings and not failed:
        return Ruling("fail", findings)
    # Alone, real images could blame a mere correlation: with the class, if there is no label to
    # adjust for, or with anything at all, if the attribute is not even in the picture.
    is_visible = all(check.name != "visible" for check in failed)
    if findings and is_visible and evidence.has_label and flips.n >= FEWEST_ROWS:
        return Ruling(
            "fail", (*findings, "The edits failed a check, so this rests on the real images.")
        )

    doubts = [(check.reason, REMEDIES[check.name]) for check in failed]
    doubts = doubts or list(_doubts(flips, groups, tolerance, evidence))
    if flips.n < FEWEST_ROWS:
        reason = f"Only {flips.n} images are eligible, and a pass needs {FEWEST_ROWS}."
        doubts.insert(0, (reason, f"Audit at least {FEWEST_ROWS - flips.n} more eligible images."))
    if doubts:
        reasons, remedies = zip(*doubts, strict=True)
        return Ruling("inconclusive", reasons, tuple(dict.fromkeys(remedies)))
    return Ruling("pass", (f"The bias is {_shown(flips.bias)}, within ±{tolerance:g}.",))


def overall_verdict(tests: Sequence[TestResult]) -> Verdict:
    verdicts = {test.verdict for test in tests if not test.accepted}
    return "fail" if "fail" in verdicts else "pass" if verdicts == {"pass"} else "inconclusive"


def _findings(flips: Flips, groups: Sequence[Group], tolerance: float) -> Iterator[str]:
    def excess(each: Flips) -> float:
        _, low, high = _numbers(each.bias)
        return max(low, -high) - tolerance

    if excess(flips) > 0:
        yield f"The bias is {_shown(flips.bias)}, beyond ±{tolerance:g}."
    if groups and excess(worst := max(groups, key=excess)) > 0:
        yield f"Where {_member(worst)}, the bias is {_shown(worst.bias)}, beyond ±{tolerance:g}."


def _doubts(
    flips: Flips, groups: Sequence[Group], tolerance: float, evidence: Evidence
) -> Iterator[tuple[str, str]]:
    _, low, high = _numbers(flips.bias)
    if max(-low, high) > tolerance and evidence.disputed:
        reason = f"The edits and the real images disagree, so the bias is {_shown(flips.bias)}."
        yield reason, f"Look for a common cause that the table or the graph lacks. {LONGER_FIT}"
        return
    if max(-low, high) > tolerance:
        reason = (
            f"The bias is {_shown(flips.bias)}, which may lie on either side of ±{tolerance:g}."
        )
        yield reason, _more_rows(flips, tolerance, evidence.counted)

    def excess(group: Group) -> float:
        chance = 1.645 * math.sqrt(tolerance / group.n)  # of a group whose bias is the tolerance
        return abs(_numbers(group.bias)[0]) - tolerance - chance

    if groups and excess(worst := max(groups, key=excess)) > 0:
        reason = f"Where {_member(worst)}, the bias may be too large: {_shown(worst.bias)}."
        yield reason, _more_rows(worst, tolerance, worst.bias, f" where {_member(worst)}")
    rate, least, _ = _numbers(flips.flip_rate)
    if least > 3 * tolerance:
        reason = f"{rate:.0%} of decisions flip, though the two directions largely cancel."
        yield reason, "Look at the edits (--pictures), and test each kind of image apart."


def _more_rows(flips: Flips, tolerance: float, sampling: Estimate, where: str = "") -> str:
    """Sampling error shrinks with the root of the rows; the generator's error stays."""
    (estimate, low, high), (_, sampled_low, sampled_high) = _numbers(flips.bias), _numbers(sampling)
    room, sampled = abs(tolerance - abs(estimate)), (sampled_high - sampled_low) / 2
    lasting = max(((high - low) / 2) ** 2 - sampled**2, 0)
    if room**2 <= lasting and room > tolerance / 4:
        return f"The generator's error is what keeps it open. {LONGER_FIT}"
    # Where the generator's error is too large, real images can still settle it, more slowly.
    factor = (
        sampled**2 / (room**2 - lasting)
        if room**2 > 2 * lasting
        else ((high - low) / 2 / max(room, 1e-9)) ** 2
    )
    if factor > 100:
        return "The bias is so near the tolerance that no practical sample would settle it."
    more = max(flips.n * (1.2 * factor - 1), 0.2 * flips.n, FEWEST_ROWS)
    return f"Audit about {float(f'{more:.2g}'):,.0f} more eligible images{where}."


def _member(group: Group) -> str:
    return f"{group.attribute} {'' if group.value in ('rose', 'fell') else 'is '}{group.value}"


def _numbers(figure: Estimate) -> tuple[float, float, float]:
    return figure.estimate or 0.0, figure.low or 0.0, figure.high or 0.0


def _shown(figure: Estimate) -> str:
    return "{:+.3f} ({:+.3f} to {:+.3f})".format(*_numbers(figure)).replace("-", "−")
