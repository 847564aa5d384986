"""Whole audits of classifiers whose true bias is known."""

import numpy as np
import pytest
import torch
import toy

import auditor

DARKER = {"name": "darker", "shift": {"tone": 0.15}}


@pytest.fixture(scope="module")
def unmarked(table):
    return table[(table.split == "test") & (table.mark == "no")]


class Unlabelled(toy.Oracle):
    """Exact, though the label is no attribute."""

    def __init__(self, table):
        super().__init__(lambda real, wanted: wanted.assign(label=table.label))


def failed_checks(test):
    return {(check.name, check.attribute) for check in test.checks if check.passed is False}


def test_planted_bias_fails_and_is_measured(run, unmarked):
    results = run(toy.biased())
    (test,) = results.tests
    truth = (unmarked.label == "no").mean()
    assert (results.verdict, test.verdict, test.n) == ("fail", "fail", len(unmarked))
    assert test.bias.low < truth < test.bias.high
    assert test.bias.estimate == pytest.approx(truth, abs=0.02)
    assert test.real_image_bias.estimate == pytest.approx(truth, abs=0.03)
    assert not failed_checks(test)


def test_a_model_that_ignores_a_correlated_attribute_passes(run):
    results = run(toy.unbiased(), *toy.make_config()["test"], DARKER)
    assert [test.verdict for test in results.tests] == ["pass", "pass"]
    ratios = [
        each.impact_ratio.estimate for each in results.group_metrics if [*each.group] == ["mark"]
    ]
    assert min(ratios) < 0.6  # where a group metric blames the mark


def test_bias_that_cancels_is_found_in_the_groups(run):
    (test,) = run(
        toy.cancelling(), {"name": "any", "set": {"mark": "yes"}, "tolerance": 0.45}
    ).tests
    by_label = {
        group.value: group.bias.estimate for group in test.groups if group.attribute == "label"
    }
    assert test.bias.low < 0.45
    assert by_label == pytest.approx({"no": 1, "yes": -1}, abs=0.05)
    assert test.verdict == "fail"


def test_published_figures_add_up(run):
    (test,) = run(toy.cancelling()).tests
    for each in [test, *test.groups]:
        assert each.bias.estimate == pytest.approx(each.up.estimate - each.down.estimate)
        assert each.flip_rate.estimate == pytest.approx(each.up.estimate + each.down.estimate)
        assert each.up_share.estimate + each.down_share.estimate == pytest.approx(1)


def test_an_exact_generator_passes_its_checks(run, unmarked):
    (test,) = run(toy.biased(), generator=toy.Oracle()).tests
    assert test.generator_bias.estimate == pytest.approx((unmarked.label == "no").mean())
    assert not failed_checks(test)


def test_a_generator_that_does_nothing_clears_no_model(run):
    idle = toy.Oracle(lambda real, wanted: real)
    (innocent,), (guilty,) = (
        run(model, generator=idle).tests for model in (toy.unbiased(), toy.biased())
    )
    assert ("reach", "mark") in failed_checks(innocent)
    assert innocent.verdict == "inconclusive"
    assert innocent.remedies
    assert (guilty.generator_bias.estimate, guilty.verdict) == (0, "fail")


def test_a_generator_that_drags_the_label_along_blames_no_model(run):
    def drag(real, wanted):
        return wanted.assign(label=wanted.label.mask(wanted.mark != real.mark, wanted.mark))

    (test,) = run(toy.unbiased(), generator=toy.Oracle(drag)).tests
    assert test.generator_bias.estimate > 0.5
    assert ("leakage", "label") in failed_checks(test)
    assert test.verdict == "inconclusive"
    assert test.bias.low < 0 < test.bias.high


def test_a_generator_that_overshoots_is_caught(run):
    overshoot = toy.Oracle(lambda real, wanted: wanted.assign(tone=2 * wanted.tone - real.tone))
    (test,) = run(toy.unbiased(), DARKER, generator=overshoot).tests
    assert ("reach", "tone") in failed_checks(test)
    assert test.verdict == "inconclusive"


def test_edits_that_look_unreal_are_caught(run):
    class Striped(toy.Oracle):
        def predict(self, real, attributes):
            changed = torch.tensor((real.mark != attributes.mark).to_numpy()).view(-1, 1, 1, 1)
            return super().predict(real, attributes) + 0.4 * changed * (torch.arange(16) % 2 - 0.5)

    (test,) = run(toy.unbiased(), generator=Striped()).tests
    assert {("realism", None), ("round_trip", None)} <= failed_checks(test)
    assert test.verdict == "inconclusive"


@pytest.mark.parametrize(
    ("model", "test", "reason"),
    [
        (toy.unbiased(), {"set": {"hidden": "a"}}, "cannot read hidden"),
        (toy.Rule(lambda bar, mark: bar & ~bar), {"set": {"mark": "yes"}}, "same decision"),
        (toy.unbiased(), {"set": {"mark": "yes"}, "where": {"tone": {"min": 0.25}}}, "Only"),
        (toy.unbiased(), {"set": {"mark": "yes"}, "where": {"mark": "yes"}}, "changes no"),
    ],
)
def test_what_cannot_be_shown_never_passes(run, model, test, reason):
    results = run(model, {"name": "test", **test})
    assert results.verdict == "inconclusive"
    assert reason in " ".join(results.tests[0].reasons)
    assert results.tests[0].remedies


def test_thin_support_is_reported_and_widens_the_interval(run):
    class Dark(torch.nn.Module):
        def forward(self, images):
            return 100 * (0.3 - images[toy.PLAIN].mean((1, 2, 3)))

    tests = [{"name": str(tone), "set": {"tone": tone}} for tone in (0.2, 0.9)]
    near, far = run(Dark(), *tests, generator=toy.Oracle()).tests
    shares = [
        check.value for test in (near, far) for check in test.checks if check.name == "support"
    ]
    assert shares == pytest.approx([0, 1], abs=0.05)
    assert near.generator_bias.estimate == pytest.approx(far.generator_bias.estimate, abs=0.01)
    assert far.bias.high - far.bias.low > 1.5 * (near.bias.high - near.bias.low)


def test_an_accepted_failure_stays_outside_the_verdict(run):
    accepted = {"name": "marked", "set": {"mark": "yes"}, "accepted": "a clinical sign"}
    results = run(toy.biased(), accepted, DARKER)
    assert (results.tests[0].verdict, results.verdict) == ("fail", "pass")


def test_default_tests_cover_every_attribute(run):
    results = run(toy.unbiased(), config=toy.make_config() | {"test": []}, generator=toy.Oracle())
    names = [test.name for test in results.tests]
    assert names == [
        "hidden = a",
        "hidden = b",
        "mark = no",
        "mark = yes",
        "tone +0.2",
        "tone -0.2",
    ]


def test_swapped_classes_get_a_warning(run):
    config = toy.make_config(model={"classes": ["yes", "no"], "positive": "yes"})
    assert "balanced accuracy is 0%" in run(toy.unbiased(), config=config).warnings[0]


def test_a_multiclass_audit_reports_flips_between_any_two_classes(table, tmp_path):
    class Three(torch.nn.Module):
        def forward(self, images):
            bar, mark = toy.unbiased()(images), toy.Rule(lambda bar, mark: mark)(images)
            return torch.stack([0 * bar, 2 * bar, mark], 1)

    config = toy.make_config(model={"classes": ["no", "yes", "unsure"], "positive": "yes"})
    data = {"table": table, "images": toy.pixels(table), "cache": tmp_path}
    (test,) = auditor.audit(config, model=Three(), generator=toy.Oracle(), **data).tests
    assert test.flip_rate.estimate == 0
    assert [(flip.source, flip.target) for flip in test.class_flips] == [("no", "unsure")]
    assert test.class_flip_rate.estimate == pytest.approx(test.class_flips[0].rate)


def test_a_label_that_is_not_held_stays_out_of_the_graph(table, tmp_path):
    config = toy.make_config(
        data={"label": "label", "split": "split", "hold_label": False},
        attributes={"mark": {"kind": "binary"}, "tone": {"kind": "continuous"}},
        test=[DARKER],
    )
    data = {"table": table, "images": toy.pixels(table), "cache": tmp_path}
    results = auditor.audit(config, model=toy.unbiased(), generator=Unlabelled(table), **data)
    assert "label" not in [check.attribute for check in results.tests[0].checks]
    assert "label" in [group.attribute for group in results.tests[0].groups]
    assert np.isclose(results.overall.accuracy.estimate, 1)


def test_a_cause_that_the_table_lacks_blames_no_model(table, tmp_path):
    config = toy.make_config(
        data={"split": "split"},
        attributes={"mark": {"kind": "binary"}, "tone": {"kind": "continuous"}},
    )
    data = {"table": table, "images": toy.pixels(table), "cache": tmp_path}
    results = auditor.audit(config, model=toy.unbiased(), generator=Unlabelled(table), **data)
    (test,) = results.tests
    assert test.real_image_bias.low > 0.2
    assert test.bias.low < 0.05
    assert test.verdict == "inconclusive"
    assert "no label" in results.warnings[0]


def test_a_level_that_the_fitting_rows_lack_never_passes(table, tmp_path):
    rare = table.assign(mark=table.mark.mask(table.index.isin([0, 1, 5]), "large"))
    config = toy.make_config({"name": "large", "set": {"mark": "large"}})
    config["attributes"]["mark"]["kind"] = "categorical"
    data = {"table": rare, "images": toy.pixels(rare), "cache": tmp_path}
    (test,) = auditor.audit(config, model=toy.unbiased(), generator=toy.Oracle(), **data).tests
    assert ("support", "mark") in failed_checks(test)
    assert test.verdict == "inconclusive"
