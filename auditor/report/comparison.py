"""Two audits side by side, with whatever got worse."""

from collections.abc import Iterator

from auditor.report.wording import percent, share, signed
from auditor.results import (
    Comparison,
    Estimate,
    FigurePair,
    GroupMetrics,
    Results,
    Side,
    Standing,
    TestPair,
    TestResult,
)

NOTABLE = 0.01  # a smaller change is not listed
RANKS = {"pass": 0, "inconclusive": 1, "fail": 2}
OVERALL = {
    "accuracy": "Accuracy",
    "true_positive_rate": "True-positive rate",
    "false_positive_rate": "False-positive rate",
    "selection_rate": "Selection rate",
}


def compare_results(before: Results, after: Results) -> Comparison:
    old, new = ({test.name: test for test in each.tests} for each in (before, after))
    tests = [
        TestPair(name=name, before=_standing(old.get(name)), after=_standing(new.get(name)))
        for name in old | new
    ]
    overall = [
        FigurePair(
            name=title, before=getattr(before.overall, key), after=getattr(after.overall, key)
        )
        for key, title in OVERALL.items()
    ]
    groups, priors = (_paired(*map(read, (before, after))) for read in (_accuracies, _distances))
    worse = [
        *(line for test in tests for line in _worse_test(test)),
        *(line for pair in overall[:2] for line in _moved(pair, pair.name, -1)),
        *_moved(overall[2], overall[2].name, +1),
        *(line for pair in groups for line in _moved(pair, f"Accuracy for {pair.name}", -1, True)),
        *(
            f"{x.name} is further from its prior: "
            f"{share(x.before.estimate)} to {share(x.after.estimate)}."
            for x in priors
            if (x.after.estimate or 0) > (x.before.high or 0) + NOTABLE
        ),
    ]
    return Comparison(
        before=_side(before),
        after=_side(after),
        tests=tuple(tests),
        overall=tuple(overall),
        groups=tuple(groups),
        priors=tuple(priors),
        worse=tuple(worse),
        caveats=tuple(_caveats(before, after)),
    )


def _standing(test: TestResult | None) -> Standing | None:
    return Standing(**{key: getattr(test, key) for key in Standing.model_fields}) if test else None


def _title(group: GroupMetrics) -> str:
    return ", ".join(f"{name}: {value}" for name, value in group.group.items())


def _accuracies(results: Results) -> dict[str, Estimate]:
    groups = (each for each in results.group_metrics if len(each.group) == 1)
    return {_title(each): each.accuracy for each in groups if each.accuracy.estimate is not None}


def _distances(results: Results) -> dict[str, Estimate]:
    priors = results.diagnostics.priors.attributes if results.diagnostics else ()
    return {f"{each.attribute} ({each.effect})": each.distance for each in priors}


def _paired(before: dict[str, Estimate], after: dict[str, Estimate]) -> list[FigurePair]:
    return [FigurePair(name=x, before=before[x], after=after[x]) for x in before if x in after]


def _side(results: Results) -> Side:
    groups = _accuracies(results)
    worst = min(groups, key=lambda name: groups[name].estimate or 0, default=None)
    return Side(
        model=results.model.name,
        model_hash=results.provenance.hashes["model"],
        created=results.provenance.created,
        verdict=results.verdict,
        worst_group=worst,
        worst_accuracy=groups[worst] if worst else Estimate(reason="no group has an accuracy"),
    )


def _worse_test(test: TestPair) -> Iterator[str]:
    old, new = test.before, test.after
    if not old or not new:
        return
    if RANKS[new.verdict] > RANKS[old.verdict]:
        yield f"“{test.name}” went from {old.verdict} to {new.verdict}."
    if abs(new.bias.estimate or 0) > abs(old.bias.estimate or 0) + NOTABLE:
        was, now = signed(old.bias.estimate), signed(new.bias.estimate)
        yield f"The bias of “{test.name}” grew from {was} to {now}."
    flips = FigurePair(name=test.name, before=old.flip_rate, after=new.flip_rate)
    yield from _moved(flips, f"The flip rate of “{test.name}”", +1)


def _moved(pair: FigurePair, title: str, bad: int, beyond_chance: bool = False) -> Iterator[str]:
    """Among many groups some always fall a little, so those must leave their old interval."""
    old, new = pair.before, pair.after
    if (
        old.estimate is None
        or new.estimate is None
        or bad * (new.estimate - old.estimate) < NOTABLE
    ):
        return
    if not beyond_chance or not (old.low or 0) <= new.estimate <= (old.high or 1):
        way = "rose" if bad > 0 else "fell"
        yield f"{title} {way} from {percent(old.estimate)} to {percent(new.estimate)}."


def _caveats(before: Results, after: Results) -> Iterator[str]:
    old, new = before.provenance.hashes, after.provenance.hashes
    if old["model"] == new["model"]:
        yield "Both audits are of the same model."
    if old["data"] != new["data"]:
        yield "The audits used different data or graphs, which may explain a difference."
    if (
        before.model.positive != after.model.positive
        or before.model.threshold != after.model.threshold
    ):
        yield "The audits measure different decisions: the positive class or the threshold differs."
    asked = {test.name: (test.change, test.where, test.tolerance) for test in before.tests}
    for test in after.tests:
        if asked.get(test.name, now := (test.change, test.where, test.tolerance)) != now:
            yield f"“{test.name}” has another change, condition or tolerance in each audit."
