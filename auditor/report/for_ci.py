"""An audit for a CI system: a JUnit file and a short summary in Markdown."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from auditor.report import wording
from auditor.results import Results

# An inconclusive test must not show as green, and an accepted one decides nothing.
JUNIT = {"fail": "failure", "inconclusive": "error"}


def junit(results: Results) -> bytes:
    suite = Element("testsuite", name=_printable(results.model.name), tests=str(len(results.tests)))
    for test in results.tests:
        case = SubElement(suite, "testcase", classname="auditor", name=_printable(test.name))
        reasons = _printable(" ".join([*test.reasons, *test.remedies]))
        if test.accepted:
            SubElement(case, "skipped", message=_printable(f"Accepted: {test.accepted}"))
        elif test.verdict in JUNIT:
            SubElement(case, JUNIT[test.verdict], type=test.verdict, message=reasons)
        SubElement(case, "system-out").text = reasons
    for count, tag in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        suite.set(count, str(len(suite.findall(f"*/{tag}"))))
    suites = Element("testsuites")
    suites.append(suite)
    indent(suites)
    return bytes(tostring(suites, "utf-8", xml_declaration=True))


def markdown(results: Results) -> str:
    rows = [
        f"| {_text(test.name)} | {test.verdict}{' (accepted)' if test.accepted else ''} "
        f"| {wording.signed(test.bias.estimate)} | {wording.span(test.bias)} "
        f"| {wording.percent(test.flip_rate.estimate)} | {test.n:,} |"
        for test in results.tests
    ]
    lines = [
        f"## Bias audit of {_text(results.model.name)}: {results.verdict}",
        "",
        wording.headline(results),
        "",
        "| Test | Verdict | Bias | 95% interval | Flips | Images |",
        "|---|---|--:|--:|--:|--:|",
        *rows,
        *(f"\n**Warning.** {_text(warning)}" for warning in results.warnings),
    ]
    return "\n".join(lines) + "\n"


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)


def _text(text: str) -> str:
    """Nothing in it becomes markup, a link or a mention."""
    escaped = re.sub(r"[\\`*_\[\]<>|&~#!$]", r"\\\g<0>", _printable(text))
    return re.sub(r"@|:(?=//)|(?<=www)\.", "\\g<0>\N{WORD JOINER}", escaped)
