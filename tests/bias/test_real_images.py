import networkx as nx
import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from sklearn.metrics import accuracy_score

from auditor.bias.graph_check import missing_edges
from auditor.bias.group_metrics import GroupTable
from auditor.bias.resampling import Resampler
from auditor.classifier.decisions import Decisions

FAIRLEARN = {
    "accuracy": accuracy_score,
    "selection_rate": metrics.selection_rate,
    "true_positive_rate": metrics.true_positive_rate,
    "false_positive_rate": metrics.false_positive_rate,
}


def by_group(attributes, labels, positive):
    decisions = Decisions(positive * 1.0, positive, positive)
    table = GroupTable(decisions, labels, [False, True], Resampler(np.arange(len(labels))))
    return list(table.by_group(attributes.astype("category")))


@pytest.mark.parametrize("names", [["sex"], ["site"], ["sex", "site"]])
def test_group_metrics_agree_with_fairlearn(names):
    rng = np.random.default_rng(0)
    attributes = pd.DataFrame({"sex": rng.choice([*"fm"], 900), "site": rng.choice([*"abc"], 900)})
    labels = rng.integers(2, size=900)
    positive = (rng.random(900) < 0.2 + 0.5 * labels + 0.2 * (attributes.sex == "f")).to_numpy() * 1
    theirs = metrics.MetricFrame(
        metrics=FAIRLEARN, y_true=labels, y_pred=positive, sensitive_features=attributes[names]
    )
    ours = [each for each in by_group(attributes, labels, positive) if list(each.group) == names]
    figures = [[getattr(each, name).estimate for name in FAIRLEARN] for each in ours]
    assert figures == pytest.approx(theirs.by_group.to_numpy())
    assert min(each.impact_ratio.estimate for each in ours) == pytest.approx(
        theirs.ratio()["selection_rate"]
    )


def test_tiny_groups_are_left_out_and_undefined_rates_are_null():
    sites = pd.DataFrame({"site": ["a"] * 20 + ["b"] * 3})
    (shown,) = by_group(sites, np.zeros(23, int), np.zeros(23, int))
    assert shown.true_positive_rate.estimate is None
    assert shown.true_positive_rate.reason == "the group has no positive label"


@pytest.mark.parametrize(
    ("edges", "expected"),
    [
        ([("a", "b"), ("b", "c"), ("a", "d")], set()),
        ([("a", "b"), ("a", "c"), ("a", "d")], {("b", "c")}),
        ([("a", "b"), ("b", "c")], {("a", "d"), ("b", "d")}),
    ],
)
def test_the_graph_check_names_what_is_left_out(edges, expected):
    noise = np.random.default_rng(0).normal(size=(4, 3000))
    b = noise[0] + noise[1]
    table = pd.DataFrame(
        {
            "a": noise[0],
            "b": b,
            "c": pd.Categorical(b + noise[2] > 0),
            "d": noise[0] ** 2 + noise[3],
        }
    )
    graph = nx.DiGraph(edges)
    graph.add_nodes_from(table)
    found = {edge.attributes for edge in missing_edges(graph, table, np.arange(3000))}
    assert found <= expected
    assert bool(found) == bool(expected)


def test_a_rare_levels_figures_cannot_be_had_by_subtraction():
    levels = pd.DataFrame({"sex": pd.Categorical(["f"] * 60 + ["m"] * 58 + ["x", "y"])})
    decided = np.arange(120) % 2
    table = GroupTable(
        Decisions(decided, decided, decided), None, [False, True], Resampler(np.arange(120))
    )
    assert {each.group["sex"]: each.n for each in table.by_group(levels)} == {
        "f": 60,
        "m, with rare levels": 60,
    }
