from pathlib import Path

import pytest

from auditor.report.diagnosis import route
from auditor.report.wording import finding, real_image_reading
from auditor.results import Estimate, Group, Mediation, Results, Standing
from auditor.results import TestPair as Pair

TEST = Results.load(Path(__file__).parents[1] / "released/results-1.json").tests[0]


def about(value, margin=0.01):
    return Estimate(estimate=value, low=value - margin, high=value + margin)


def test_a_test_that_fails_only_in_a_group_says_so():
    group = Group(**dict(TEST) | {"attribute": "clinic", "value": "south", "bias": about(0.2)})
    figures = {"up": about(0.004), "down": about(0), "bias": about(0.004)}
    test = TEST.model_copy(update=figures | {"verdict": "fail", "groups": [group], "checks": ()})
    assert finding(test, "yes").endswith("where clinic is south: a net 20 in 100 turned to it.")


@pytest.mark.parametrize(
    ("direct", "indirect", "remainder", "words"),
    [
        (0.3, 0, 0, "mostly directly."),
        (0.05, 0.3, 0, "mostly through ruler"),
        (0, 0, 0.6, "in combination with ruler"),
        (0.3, -0.29, 0, "the other way through ruler"),
        (0.01, 0, 0, "not shown to react"),
    ],
)
def test_a_path_is_put_into_the_right_words(direct, indirect, remainder, words):
    parts = {"direct": direct, "indirect": indirect, "remainder": remainder}
    path = Mediation(
        **{"attribute": "clinic", "source": "a", "target": "b", "doubts": ()},
        **{key: about(value) for key, value in parts.items()},
        total=about(sum(parts.values())),
        through={"ruler": about(indirect)},
    )
    assert words in route(path)


@pytest.mark.parametrize(
    ("after", "reading"),
    [(0.1, "no clear fall"), (0.0, "confirms a fall"), (0.2, "a bias remains")],
)
def test_real_images_confirm_only_a_fall_that_they_show(after, reading):
    shared = {"verdict": "fail", "tolerance": 0.05, "bias": about(0.2), "flip_rate": about(0.2)}
    before, after = (Standing(**shared, real_image_bias=about(x, 0.06)) for x in (0.1, after))
    assert real_image_reading(Pair(name="t", before=before, after=after)) == reading
