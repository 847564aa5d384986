import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from auditor import AttributeSCM, InputError

GRAPH = nx.DiGraph([("root", "curve"), ("curve", "flag"), ("root", "grade"), ("other", "flag")])
NOISE = np.random.default_rng(0).random((5, 4000))


def world(root):
    curve = np.sin(2 * root) + (0.2 + 0.1 * root) * (NOISE[1] - 0.5)
    return pd.DataFrame(
        {
            "root": root,
            "other": NOISE[4],
            "curve": curve,
            "flag": pd.Categorical.from_codes((NOISE[2] < expit(3 * curve)) * 1, ["no", "yes"]),
            "grade": pd.Categorical.from_codes(
                np.digitize(root + 2 * NOISE[3], [1.5, 2.5]), [*"abc"], True
            ),
        }
    )


TABLE = world(2 * NOISE[0])
SCM = AttributeSCM(GRAPH, TABLE)


def test_a_change_follows_curved_mechanisms_and_keeps_each_rows_noise():
    edited, truth = SCM.intervene(TABLE, set={"root": 1.8}), world(np.full(4000, 1.8))
    assert (edited.curve - truth.curve).abs().mean() < 0.02
    for name in ("flag", "grade"):
        assert edited[name].cat.codes.mean() == pytest.approx(
            truth[name].cat.codes.mean(), abs=0.05
        )


@given(st.floats(-1, 1), st.integers(0, 99))
def test_only_descendants_move(value, seed):
    rows = TABLE.head(200)
    edited = SCM.intervene(rows, set={"curve": value}, seed=seed)
    pd.testing.assert_frame_equal(
        edited[["root", "other", "grade"]], rows[["root", "other", "grade"]]
    )


@given(st.integers(0, 99))
def test_no_change_to_the_parents_is_no_change_to_the_child(seed):
    rows = TABLE.head(200)
    pd.testing.assert_frame_equal(SCM.intervene(rows, set={"root": rows.root}, seed=seed), rows)
    nudged = SCM.intervene(rows, shift={"root": 1e-9}, seed=seed)
    pd.testing.assert_frame_equal(nudged[["flag", "grade"]], rows[["flag", "grade"]])


def test_the_draw_is_seeded():
    first, again, other = (
        SCM.intervene(TABLE, shift={"root": 0.5}, seed=seed) for seed in (1, 1, 2)
    )
    assert first.equals(again)
    assert not first.equals(other)


def test_an_ordinal_shifts_by_levels_and_stops_at_the_end():
    shifted = SCM.intervene(TABLE, shift={"grade": 1}).grade
    assert set(zip(TABLE.grade, shifted, strict=True)) == {("a", "b"), ("b", "c"), ("c", "c")}
    with pytest.raises(InputError, match="cannot shift"):
        SCM.intervene(TABLE, shift={"flag": 1})


def test_a_cycle_is_refused_by_name():
    with pytest.raises(InputError, match="root -> curve -> root"):
        AttributeSCM(nx.DiGraph([("root", "curve"), ("curve", "root")]), TABLE)
