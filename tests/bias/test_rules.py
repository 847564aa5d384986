import re

import pytest

from auditor.bias.flips import undefined_flips
from auditor.bias.verdicts import Evidence, rule
from auditor.results import Estimate, Group


def around(estimate, margin):
    return Estimate(estimate=estimate, low=estimate - margin, high=estimate + margin)


def flips(bias, margin, n=1000, rate=0.1):
    figures = {"n": n, "bias": around(bias, margin), "flip_rate": around(rate, margin)}
    return undefined_flips("unused").model_copy(update=figures)


def group(bias, margin):
    return Group(attribute="clinic", value="north", **dict(flips(bias, margin, n=200)))


def ruling(overall, *groups, sampling=None):
    return rule(overall, groups, 0.05, Evidence(sampling or overall.bias))


@pytest.mark.parametrize(
    ("overall", "groups", "verdict"),
    [
        (flips(0.01, 0.02), [], "pass"),
        (flips(-0.08, 0.02), [], "fail"),
        (flips(0.06, 0.02), [], "inconclusive"),
        (flips(0.04, 0.02), [], "inconclusive"),
        (flips(0, 0.02), [group(-0.2, 0.1)], "fail"),
        (flips(0, 0.02), [group(0.1, 0.1)], "inconclusive"),
        (flips(0, 0.02), [group(0.06, 0.1)], "pass"),
        (flips(0, 0.02, rate=0.3), [], "inconclusive"),
        (flips(0, 0.02, n=99), [], "inconclusive"),
    ],
)
def test_the_three_verdicts(overall, groups, verdict):
    assert ruling(overall, *groups).verdict == verdict


def test_the_images_asked_for_would_settle_it():
    (remedy,) = ruling(flips(0.02, 0.06)).remedies
    n = 1000 + int(re.search(r"about ([\d,]+) more", remedy)[1].replace(",", ""))
    assert n < 6000
    assert ruling(flips(0.02, 0.06 * (1000 / n) ** 0.5, n)).verdict == "pass"


def test_a_longer_fit_is_asked_for_where_the_generator_is_the_limit():
    (remedy,) = ruling(flips(0.01, 0.08), sampling=around(0.01, 0.01)).remedies
    assert "Fit for longer" in remedy
