"""Which figures of an audit a page shows, and in which order."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from auditor.report.comparison import RANKS
from auditor.report.figures import Axis
from auditor.results import (
    Check,
    Comparison,
    Effect,
    Estimate,
    Group,
    GroupMetrics,
    Mediation,
    Results,
    TestResult,
)

INTERSECTIONS_SHOWN, GROUPS_SHOWN = 12, 8


def bias_axis(tests: Sequence[TestResult]) -> Axis:
    return Axis.of((test.bias for test in tests), min(1, 1.5 * max(x.tolerance for x in tests)))


def groups_of(results: Results, attributes: int) -> list[GroupMetrics]:
    return [each for each in results.group_metrics if len(each.group) == attributes]


def lowest_impact(groups: Iterable[GroupMetrics]) -> list[GroupMetrics]:
    return sorted(groups, key=lambda each: each.impact_ratio.high or 0)[:INTERSECTIONS_SHOWN]


def largest_groups(test: TestResult) -> list[Group]:
    return sorted(test.groups, key=lambda group: -abs(group.bias.estimate or 0))[:GROUPS_SHOWN]


def notable_checks(test: TestResult) -> list[tuple[Check, str]]:
    """One row for each kind and result. Of side effects that pass, only the largest is shown."""
    passing = [check for check in test.checks if check.name == "leakage" and check.passed]
    lesser = sorted(passing, key=lambda check: check.value or 0)[:-1]
    shown = (check for check in test.checks if check not in lesser)
    rows = (list(alike) for _, alike in groupby(shown, lambda check: (check.name, check.passed)))
    return [(alike[0], " ".join(check.reason for check in alike)) for alike in rows]


def path_figures(paths: Iterable[Mediation]) -> list[Estimate]:
    return [
        figure
        for path in paths
        for figure in (
            path.total,
            path.direct,
            path.indirect,
            path.remainder,
            *path.through.values(),
        )
    ]


def by_generator(results: Results, path: Mediation) -> Mediation | Effect | None:
    """The generator's figures for the same change, if the diagnostics have them."""
    found = results.diagnostics
    known: list[Mediation | Effect] = (
        [*found.mediation.paths, *found.effects.attributes] if found else []
    )
    key = path.attribute, path.source, path.target
    return next((x for x in known if (x.attribute, x.source, x.target) == key), None)


def worst_first(tests: Sequence[TestResult]) -> list[tuple[int, TestResult]]:
    """Each with its number in the configuration."""
    return sorted(enumerate(tests, 1), key=lambda x: (bool(x[1].accepted), -RANKS[x[1].verdict]))


def compared_biases(comparison: Comparison) -> list[Estimate]:
    return [side.bias for test in comparison.tests for side in (test.before, test.after) if side]
