"""A category is searched as a code, and must give the distances of its 0/1 features."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree

import farflung
from farflung.backends.embedded import EmbeddedSites
from tests import oracle


def mixed_table(random, rows, numbers, levels, gaps):
    """Categories and numbers take turns. Some values are too rare to be named."""
    columns = {f"{at}n": random.normal(size=rows).round(1) for at in range(numbers)}
    for at, count in enumerate(levels):
        shares = random.dirichlet(np.full(count, 0.7)) + 2 * (np.arange(count) < 2) / count
        cells = np.array([f"v{each}" for each in random.choice(count, rows, p=shares / shares.sum())], object)
        cells[3:][random.random(rows - 3) < gaps] = None
        columns[f"{at}c"] = cells
    return pd.DataFrame(dict(sorted(columns.items())))


def spread(table, space):
    features = []
    for column in space.columns:
        cells = table[column.name]
        if column.kind == "number":
            features.append(cells.to_numpy()[:, None])
            continue
        named = {level: np.eye(column.width)[at] for at, level in enumerate(column.levels)}
        other, missing = np.eye(column.width)[-1] * column.rare, [*column.shares, 0]
        features.append([missing if pd.isna(cell) else named.get(cell, other) for cell in cells])
    return np.hstack(features)


def halves(table, pool):
    middle = len(table) // 2
    parts = {"a": table[:middle], "b": table[middle:].reset_index(drop=True)}
    return EmbeddedSites(parts, pool=pool)


@settings(max_examples=60)
@given(
    st.integers(0, 10**6),
    st.integers(0, 2),
    st.lists(st.sampled_from([2, 4, 8]), min_size=1, max_size=3),
    st.sampled_from([0, 0.05, 0.3]),
    st.sampled_from([1, 8, 90]),
    st.sampled_from(["sum", "kth"]),
    st.sampled_from(["solving-set", "published", "nested-loop", "index"]),
    st.booleans(),
)
def test_codes_match_brute_force_on_features(seed, numbers, levels, gaps, k, weight, method, pool):
    table = mixed_table(np.random.default_rng(seed), 200, numbers, levels, gaps)
    result = farflung.top(halves(table, pool), 30, k, weight=weight, method=method, scale="none")
    expected = oracle.ranking(np.split(spread(table, result.agreement.space), 2), k, weight)
    oracle.assert_same_top(result, expected, 30, exact_ties=False)


@pytest.mark.parametrize("pool", [True, False])
@pytest.mark.parametrize("numbers, levels", [(2, [12]), (1, [3, 3, 8]), (0, [4, 4, 5, 5, 6])])
def test_codes_in_many_blocks_match_a_kd_tree(numbers, levels, pool):
    table = mixed_table(np.random.default_rng(1), 10_000, numbers, levels, gaps=0.03)
    result = farflung.top(halves(table, pool), 200, 10, scale="none")
    features = spread(table, result.agreement.space)
    weights = cKDTree(features).query(features, 11)[0].sum(axis=1)
    expected = [(*divmod(row, 5000), weights[row]) for row in np.argsort(-weights)]
    oracle.assert_same_top(result, expected, 200, exact_ties=False)


def test_a_saved_solving_set_scores_categories_as_the_search_did(tmp_path):
    table = mixed_table(np.random.default_rng(2), 400, 2, [4, 15], gaps=0.05)
    result = farflung.top(table, 5, 6, scale="none", solving_set=True)
    result.model.save(tmp_path / "set")
    scores = farflung.load(tmp_path / "set").score(table)
    assert set(np.flatnonzero(scores > 1)) == {each.row for each in result.outliers}
