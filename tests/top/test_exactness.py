"""Every method and weight against the brute-force oracle, for any split."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree

import farflung
from anomaly_math.neighbours.blocks import build_blocks
from anomaly_math.neighbours.bounds import Bounds
from anomaly_math.neighbours.metric import new_metric
from coordinator.top.backlog import Backlog
from farflung.backends.embedded import EmbeddedSites
from tests import oracle
from tests.top.solver import Recorded

SHAPES = {
    "ties": lambda random, size: random.integers(0, 3, size).astype(float),
    "duplicates": lambda random, size: random.normal(size=(7, size[1]))[random.integers(0, 7, size[0])],
    "normal": lambda random, size: random.normal(size=size),
    "heavy tails": lambda random, size: random.standard_cauchy(size) ** 3,
    "offset": lambda random, size: random.normal(size=size) + 1.7e12,
    "far clusters": lambda random, size: (
        random.normal(size=size) + 1e13 * random.integers(0, 3, (size[0], 1))
    ),
    "huge": lambda random, size: random.normal(size=size) * 1e200,
    "tiny": lambda random, size: random.normal(size=size) * 1e-200,
    "all magnitudes": lambda random, size: (
        random.normal(size=size) * 10.0 ** random.integers(-200, 200, (size[0], 1))
    ),
}


@st.composite
def splits(draw, shapes=tuple(SHAPES), widths=(1, 2, 3, 7, 200)):
    shape, columns = draw(st.sampled_from(shapes)), draw(st.sampled_from(widths))
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    count = int(random.integers(2, 60 if columns > 100 else 220))
    rows = SHAPES[shape](random, (count, columns))
    if draw(st.booleans()):
        rows = rows[np.argsort(rows[:, 0])]  # each site then holds a region of its own
    cuts = np.sort(random.choice([0, 1, count, *random.integers(0, count, 6)], draw(st.integers(0, 5))))
    k = min(draw(st.sampled_from([1, 2, 5, 20, 70, 1000])), count - 1)
    return np.split(rows, cuts), k, shape == "ties"


def embedded(parts, pool):
    return EmbeddedSites({f"s{site}": part for site, part in enumerate(parts)}, pool=pool)


weights = st.sampled_from(["sum", "mean", "kth"])
methods = st.sampled_from(["solving-set", "solving-set", "published", "nested-loop", "index"])


@settings(max_examples=300)
@given(splits(), st.sampled_from([1, 3, 10, 500]), weights, methods, st.booleans())
def test_top_n_matches_brute_force(split, n, weight, method, pool):
    parts, k, whole_numbers = split
    result = farflung.top(embedded(parts, pool), n, k, weight=weight, method=method, scale="none")
    oracle.assert_same_top(result, oracle.ranking(parts, k, weight), n, exact_ties=whole_numbers)


@given(splits(shapes=("ties", "duplicates", "normal")), weights, st.booleans())
def test_standard_scaling_is_over_all_sites(split, weight, pool):
    parts, k, _ = split
    result = farflung.top(embedded(parts, pool), 5, k, weight=weight)
    oracle.assert_same_top(result, oracle.ranking(parts, k, weight, "standard"), 5, exact_ties=False)


@pytest.mark.parametrize("factor, offset", [(1e200, 0), (1e-200, 0), (1, 2.0**50)])
def test_standard_scaling_undoes_magnitude_and_offset(factor, offset):
    rows = np.random.default_rng(0).integers(0, 10**6, (300, 3)).astype(float)
    result = farflung.top(np.array_split(rows * factor + offset, 3), k=5)
    expected = oracle.ranking(np.array_split(rows, 3), 5, scale="standard")[:10]
    assert [each.row for each in result.outliers] == [each[1] for each in expected]
    assert [each.weight for each in result.outliers] == pytest.approx(
        [each[2] for each in expected], rel=1e-6
    )


@given(splits(shapes=("ties",), widths=(1, 2, 4)), weights, methods, st.booleans(), st.floats(0, 1))
def test_a_threshold_reports_the_rows_strictly_over_it(split, weight, method, pool, quantile):
    parts, k, _ = split
    expected = oracle.ranking(parts, k, weight)
    threshold = expected[int(quantile * (len(expected) - 1))][2]
    result = farflung.top(
        embedded(parts, pool), k=k, threshold=threshold, weight=weight, method=method, scale="none"
    )
    oracle.assert_same_top(result, expected, sum(each[2] > threshold for each in expected))


@given(splits(widths=(1, 2, 3, 4)), st.floats(0, 1), st.sampled_from([1.000001, 3]))
def test_cell_method_matches_brute_force(split, quantile, factor):
    parts, k, whole_numbers = split
    expected = oracle.ranking(parts, k, "kth")
    radius = expected[int(quantile * (len(expected) - 1))][2] * factor
    result = farflung.top(parts, k=k, threshold=radius, weight="kth", method="cell", scale="none")
    oracle.assert_same_top(
        result, expected, sum(each[2] > radius for each in expected), exact_ties=whole_numbers
    )


def test_cells_clear_dense_rows_without_measuring_them():
    rows = np.random.default_rng(0).normal(size=(5000, 2))
    result = farflung.top(rows, k=5, threshold=0.5, weight="kth", method="cell", scale="none")
    assert 0 < len(result.outliers) <= result.rows_disclosed < 250


@pytest.mark.parametrize("pool", [True, False])
@pytest.mark.parametrize("weight, n, k", [("sum", 10, 50), ("kth", 300, 5), ("mean", 40, 130)])
@pytest.mark.parametrize("shape", ["ties", "normal", "heavy tails", "offset", "far clusters"])
def test_tables_of_many_blocks_match_a_kd_tree(shape, weight, n, k, pool):
    rows = SHAPES[shape](np.random.default_rng(1), (9000, 8 if shape == "ties" else 4))
    distances = cKDTree(rows).query(rows, k + 1)[0][:, 1:]
    weights = {"sum": distances.sum(axis=1), "mean": distances.mean(axis=1), "kth": distances[:, -1]}[weight]
    expected = [(*divmod(row, 4500), weights[row]) for row in np.argsort(-weights, kind="stable")]
    result = farflung.top(embedded(np.split(rows, 2), pool), n, k, weight=weight, scale="none")
    oracle.assert_same_top(result, expected, n, exact_ties=weight == "kth")


@pytest.mark.parametrize("pool", [True, False])
def test_a_wide_table_searched_in_cache_sized_windows(pool):
    """Rows of three dimensions, turned into 160, so that a k-d tree is still a quick oracle."""
    random = np.random.default_rng(5)
    rows = random.normal(size=(20_000, 3))
    weights = cKDTree(rows).query(rows, 11)[0].sum(axis=1)
    expected = [(*divmod(row, 10_000), weights[row]) for row in np.argsort(-weights)]
    wide = rows @ np.linalg.qr(random.normal(size=(160, 3)))[0].T
    oracle.assert_same_top(
        farflung.top(embedded(np.split(wide, 2), pool), 200, 10, scale="none"), expected, 200
    )


def test_flat_data_over_many_sites_matches_a_kd_tree():
    """Thousands of candidates, so that batches visit the sites in waves."""
    rows = np.random.default_rng(2).random((14_000, 6))
    weights = cKDTree(rows).query(rows, 21)[0].sum(axis=1)
    expected = [(*divmod(row, 2000), weights[row]) for row in np.argsort(-weights)]
    result = farflung.top(embedded(np.split(rows, 7), pool=False), 100, 20, scale="none")
    oracle.assert_same_top(result, expected, 100)
    assert 1500 < result.rows_disclosed < 7000


@pytest.mark.parametrize("weight, by_threshold", [("sum", False), ("kth", False), ("mean", True)])
def test_candidates_that_wait_for_the_end_are_still_listed(weight, by_threshold, monkeypatch):
    """All wait but the first few, and small sites overrate their rows, so the true outliers come late."""
    monkeypatch.setattr(Backlog, "_can_wait", lambda self: np.full(5, self._standings.sent >= 40))
    parts = np.split(np.random.default_rng(6).random((1500, 5)), [150, 300, 450, 600])
    expected = oracle.ranking(parts, 20, weight)
    wanted = {"threshold": (expected[9][2] + expected[10][2]) / 2} if by_threshold else {"n": 10}
    result = farflung.top(embedded(parts, pool=False), k=20, weight=weight, scale="none", **wanted)
    oracle.assert_same_top(result, expected, 10)
    assert "s4" in {each.site for each in result.outliers}


def test_waiting_measures_fewer_candidates_and_sends_no_more_rows(monkeypatch):
    def run(fewest):
        monkeypatch.setattr("coordinator.top.backlog._FEWEST_SENT", fewest)
        record = Recorded(embedded(np.split(np.random.default_rng(7).random((12_000, 8)), 6), pool=False))
        result = farflung.top(record, 2, 20, scale="none")
        return result, sum(len(asked.candidates.keys) for asked, _ in record.of("s0", "Measure"))

    (waiting, few), (prompt, many) = run(0), run(10**9)
    assert [each.row for each in waiting.outliers] == [each.row for each in prompt.outliers]
    assert waiting.rows_sent == prompt.rows_sent
    assert few < 0.8 * many


def test_weights_derived_by_hand():
    result = farflung.top([np.array([0.0, 1.0]), np.array([3.0, 10.0])], n=10, k=2, scale="none")
    found = [(each.site, each.row, each.weight) for each in result.outliers]
    assert found == [("site2", 1, 16), ("site2", 0, 5), ("site1", 0, 4), ("site1", 1, 3)]


@pytest.mark.parametrize("pool", [True, False])
def test_identical_rows_are_not_all_sent(pool):
    result = farflung.top(embedded([np.ones((5000, 3))] * 3, pool))
    assert [(each.site, each.row, each.weight) for each in result.outliers] == [
        ("s0", row, 0) for row in range(10)
    ]
    assert result.rows_sent == 10


def test_few_rows_leave_when_there_are_real_outliers():
    rows = np.random.default_rng(3).standard_t(3, (30_000, 5))
    default, published = (
        farflung.top(embedded(np.split(rows, 6), pool=False), method=method)
        for method in ("solving-set", "published")
    )
    assert [each.row for each in default.outliers] == [each.row for each in published.outliers]
    assert default.rows_sent <= 40 < published.rows_sent


def test_a_round_limit_marks_the_answer_inexact():
    rows = np.random.default_rng(4).random((3000, 6))
    result = farflung.top(embedded(np.split(rows, 6), pool=False), max_rounds=2)
    assert (result.exact, result.rounds) == (False, 2)
    assert "after round 2, its limit" in result.caption()


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"k": 12}, "only 12 rows"),
        ({"k": 0}, "k must be"),
        ({"k": 2.5}, "k must be"),
        ({"k": 2, "n": -1}, "n must be"),
        ({"k": 2, "n": 3, "threshold": 1.0}, "not both"),
        ({"k": 2, "threshold": float("nan")}, "threshold must be"),
        ({"k": 2, "weight": "max"}, "weight must be"),
        ({"k": 2, "scale": "robust"}, "scale must be"),
        ({"k": 2, "method": "cell"}, "--weight kth"),
        ({"k": 2, "method": "cell", "weight": "kth", "threshold": 1}, "up to 4 dimensions"),
        ({"k": 2, "method": "index", "solving_set": True}, "saved model"),
        ({"k": 2, "ignored": "c1"}, "no such option"),
    ],
)
def test_bad_arguments_get_a_clear_error(arguments, message):
    with pytest.raises(farflung.InputError, match=message):
        farflung.top(list(np.random.default_rng(0).random((2, 6, 5))), **arguments)


@pytest.mark.parametrize(
    "method, pool", [("solving-set", True), ("solving-set", False), ("nested-loop", True)]
)
@pytest.mark.parametrize("shape", ["ties", "duplicates", "normal", "far clusters"])
def test_long_neighbour_lists_match_brute_force(shape, method, pool):
    parts = np.split(SHAPES[shape](np.random.default_rng(6), (1500, 3)), 3)
    n = 100 if pool else 5  # separate sites spend long on accounting for each exact weight
    result = farflung.top(embedded(parts, pool), n, 300, method=method, scale="none")
    oracle.assert_same_top(result, oracle.ranking(parts, 300), n, exact_ties=shape == "ties")


@pytest.mark.parametrize("pool", [True, False])
@pytest.mark.parametrize("n, k", [(10, 5), (700, 40), (1200, 70)])
def test_many_copies_of_few_rows_keep_their_order(n, k, pool):
    rows = (np.random.default_rng(7).random((6000, 7)) < [0.5, 0.5, 0.5, 0.5, 0.3, 0.2, 0.1]).astype(float)
    weights = np.cumsum(cKDTree(rows).query(rows, k + 1)[0], axis=1)[:, -1]
    expected = [(*divmod(row, 2000), weights[row]) for row in np.argsort(-weights, kind="stable")]
    oracle.assert_same_top(farflung.top(embedded(np.split(rows, 3), pool), n, k, scale="none"), expected, n)


def test_equal_rows_share_a_search():
    points = np.random.default_rng(8).integers(0, 2, (50_000, 5)).astype(float)
    bounds = Bounds(build_blocks(points, new_metric()), np.arange(50_000), 50, "sum", own_rows=True)
    assert bounds.offer(10, seed=0)[0].tolist() == list(range(10))
    assert bounds.pairs < 64 * len(points) / 4  # a search compares at least one tile of 64
