from itertools import product

import numpy as np
import pandas as pd
import pytest

from auditor.diagnostics.disentanglement import (
    concentration,
    dci,
    generativeness,
    irs,
    latent_sets,
    unconfoundedness,
)
from auditor.diagnostics.tangles import tangles

FACTORS = np.array(list(product([0, 1], repeat=2)) * 50)


def test_irs_of_the_worked_example():
    found = irs(np.column_stack([FACTORS[:, 0], FACTORS.sum(1), np.ones(200)]), FACTORS)
    assert found.matrix[:2] == pytest.approx(np.array([[1, 0], [0.5, 0.5]]))
    assert found.score == pytest.approx(2 / 3)


def test_dci_of_the_worked_example_and_of_a_perfect_code():
    importance = np.array([[1, 0], [0.5, 0.5]])
    assert concentration(importance) == pytest.approx(0.5)
    assert concentration(importance.T) == pytest.approx(0.31128, abs=1e-5)
    found = dci(FACTORS * 1.0, FACTORS)
    assert min(found.disentanglement, found.completeness, found.informativeness) > 0.9


def test_uc_of_the_worked_example_and_of_a_perfect_code():
    assert unconfoundedness([{0, 1}, {1, 2}, {3, 4}]) == pytest.approx(8 / 9)
    perfect = np.zeros((64, 6))
    perfect[np.arange(30), np.arange(30) // 5] = 1
    assert unconfoundedness(latent_sets(perfect, 5)) == 1


@pytest.mark.parametrize(
    ("sets", "decode", "expected"),
    [
        ([{0}, {1}], lambda z: z, (1, 1, 0)),
        ([{1}, {0}], lambda z: z, (1, 0, 1)),
        ([{0}, {1}], lambda z: 0 * z, (0, 0, 0)),
    ],
)
def test_cg_of_the_worked_examples(sets, decode, expected):
    found = generativeness(FACTORS, sets, lambda k, z: 1.0 * (decode(z)[:, k] == FACTORS[:, k]))
    assert (found.score, found.own, found.others) == expected


def test_only_an_attribute_that_shares_the_labels_features_is_tangled_not_one_that_correlates():
    rng = np.random.default_rng(0)
    label = rng.integers(2, size=600)
    used, correlated = (rng.random(600) < 0.2 + 0.6 * label for _ in range(2))
    signals = np.repeat(np.column_stack([label + used, correlated]), 10, axis=1)
    table = pd.DataFrame({"used": used, "correlated": correlated}).astype("category")
    found = tangles(signals + rng.normal(0, 0.3, signals.shape), table, label, "label", 0)
    assert {x.attribute: x.is_tangled for x in found.attributes} == {
        "used": True,
        "correlated": False,
    }
    scores = {each.name: each for each in found.scores}
    assert scores["dci_informativeness"].value > scores["dci_informativeness"].shuffled + 0.2


def test_an_importance_that_rounds_below_zero_counts_as_none():
    assert concentration(np.array([[1, -1e-18], [0, 1]])) == 1
