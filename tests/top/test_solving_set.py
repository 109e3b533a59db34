"""The saved set against the paper's definition."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import farflung
from farflung.backends.embedded import EmbeddedSites
from tests import oracle


@settings(max_examples=25)
@given(
    st.integers(0, 1000),
    st.sampled_from(["sum", "mean", "kth"]),
    st.sampled_from(["solving-set", "published"]),
    st.booleans(),
)
def test_no_row_outside_the_set_weighs_more_against_it_than_the_nth_weight(seed, weight, method, pool):
    rows = np.random.default_rng(seed).standard_t(3, (500, 3))
    sites = EmbeddedSites(dict(zip("abc", np.split(rows, [100, 350]), strict=True)), pool=pool)
    model = farflung.top(sites, 5, 4, weight=weight, method=method, scale="none", solving_set=True).model
    weights, members = oracle.weights(rows, 4, weight), model.stored.points
    nth = np.sort(weights)[-5]
    inside = (rows[:, None] == members).all(axis=2).any(axis=1)
    assert 5 <= inside.sum() == len(members) < 400
    assert max(oracle.weight_against(members, row, 4, weight) for row in rows[~inside]) <= nth
    assert np.array_equal(model.score(rows) > 1, weights >= nth)


def test_a_saved_set_judges_new_rows(tmp_path):
    rows = np.random.default_rng(0).normal(size=(2000, 2))
    farflung.top(rows, k=5, scale="none", solving_set=True).model.save(tmp_path / "set.ffm")
    model, new = farflung.load(tmp_path / "set.ffm"), np.array([[0.1, 0.2], [9.0, 9.0]])
    nth = np.sort(oracle.weights(rows, 5))[-10]
    expected = [oracle.weight_against(model.stored.points, row, 5) / nth for row in new]
    assert model.score(new) == pytest.approx(expected)
    assert expected[0] < 1 < expected[1]


def test_a_threshold_becomes_the_level():
    rows = np.random.default_rng(1).normal(size=(600, 2))
    model = farflung.top(rows, k=5, threshold=2.5, scale="none", solving_set=True).model
    assert np.array_equal(model.score(rows) > 1, oracle.weights(rows, 5) > 2.5)
