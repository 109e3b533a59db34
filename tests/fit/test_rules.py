"""The scoring rules and the alert level, against plain versions of their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from anomaly_math.clustering.uniform import Groups
from anomaly_math.scoring import alert_level
from anomaly_math.scoring.nearest_mass import mean_distance
from anomaly_math.scoring.rules import Neighbours, Vote, whitening_of


def plain_mean_distance(distances, masses, wanted):
    total, left = 0.0, wanted
    for distance, mass in sorted(zip(distances, masses, strict=True)):
        total += distance * min(mass, left)
        left -= min(mass, left)
    return total / wanted


@given(st.integers(0, 9999), st.integers(1, 70), st.integers(1, 9), st.sampled_from(["plain", "ties", "far"]))
def test_mean_distance_is_exact(seed, count, width, kind):
    random = np.random.default_rng(seed)
    points, centres = random.normal(size=(131, width)), random.normal(size=(count, width))
    whitening = random.normal(size=(width, width)) if seed % 2 else None
    if kind == "ties":
        points, centres, whitening = points.round(), centres.round(), None
    if kind == "far":
        centres[0] *= 1e40
        points[::3] *= 1e6
    masses, wanted = random.dirichlet(np.ones(count)), random.uniform(0.001, 0.5)
    distances = cdist(points if whitening is None else points @ whitening, centres)
    means, nearest, least = mean_distance(points, whitening, centres, masses, wanted)
    expected = [plain_mean_distance(row, masses, wanted) for row in distances]
    assert means == pytest.approx(expected, rel=1e-9, abs=1e-12)
    assert distances[np.arange(131), nearest] == pytest.approx(distances.min(axis=1))
    assert least == pytest.approx(distances.min(axis=1))


NORTH = Groups(np.array([[0.0], [10]]), np.array([1.0, 4]), np.array([10, 190]))
SOUTH = Groups(np.array([[100.0]]), np.array([50.0]), np.array([20]))


def test_vote():
    # At 3, north's second group is nearer in radii (7/4) than its first (3/1).
    scores = Vote([NORTH, SOUTH], np.array([0.75, 0.25])).scores(np.array([[3.0]]), level=1)
    assert scores == pytest.approx([0.75 * 7 / 4 + 0.25 * 97 / 50])


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([0.5, 0.5], (0.025 * 1 + 0.075 * 9) / 0.1),  # a tenth of the mass
        ([0.9, 0.1], (0.045 * 1 + 0.005 * 9) / 0.05),  # half the lightest site's
    ],
)
def test_neighbours(weights, expected):
    rule = Neighbours([NORTH, SOUTH], np.array(weights), np.ones(2), None, crowd=1)
    assert rule.scores(np.array([[1.0], [100]]), level=2) == pytest.approx([expected / 2, 0])


def test_a_stretch_moves_the_alert_but_keeps_the_rank():
    rule = Neighbours([NORTH, SOUTH], np.array([0.5, 0.5]), np.array([1.0, 10]), None, crowd=1)
    scores = rule.scores(np.array([[101.0], [110], [130], [13]]), level=2)
    assert scores == pytest.approx([0.5, 0.95, 1.5, 1.5])


def test_whitening_inverts_the_pooled_covariance():
    whitening = whitening_of([np.array([[4.0, 2], [2, 2]]), np.eye(2)], [1, 2], np.zeros(2))
    pooled = np.array([[2, 2 / 3], [2 / 3, 4 / 3]])
    assert np.linalg.inv(whitening @ whitening.T) == pytest.approx(pooled / (5 / 3) + 0.05 * np.eye(2))
    assert whitening_of([np.zeros((2, 2))], [5], np.zeros(2)) is None


def test_a_step_sets_a_floor_under_a_variance():
    whitening = whitening_of([np.diag([0.0, 1])], [5], np.array([6.0, 1]))
    assert np.linalg.inv(whitening @ whitening.T) == pytest.approx(np.diag([3, 1]) / 2 + 0.05 * np.eye(2))


@pytest.mark.parametrize(
    ("crowd", "expected"), [(0.02, 0.9 + 0.1 * 2 / 4), (0.05, (0.025 + 0.075 * 11) / 0.1 / 4)]
)
def test_a_minority_is_excused_only_if_it_is_a_crowd(crowd, expected):
    rule = Neighbours([NORTH, SOUTH], np.array([0.5, 0.5]), np.ones(2), None, crowd)
    assert rule.scores(np.array([[-1.0]]), level=4) == pytest.approx([expected])  # beside 2.5% of the mass


@given(st.integers(0, 9999), st.integers(1, 25), st.integers(0, 400), st.integers(0, 3))
def test_a_histogram_is_exact_at_its_starts_and_has_no_small_bin(seed, min_group, more, digits):
    scores = np.random.default_rng(seed).exponential(size=min_group + more).round(digits) + 1e-4
    histogram = alert_level.Histogram.of(scores, min_group)
    assert histogram.counts.min() >= min_group
    assert histogram.counts.sum() == len(scores)
    for start in histogram.starts[:-1].tolist():
        assert histogram.share_above(start) == np.mean(scores > alert_level.edge(start))
    shares = [histogram.share_above(bin_) for bin_ in range(-600, 1_200, 37)]
    assert shares == sorted(shares, reverse=True)


@pytest.mark.parametrize("rate", [0.001, 0.01, 0.2])
def test_the_level_flags_the_rate_over_unlike_sites(rate):
    random = np.random.default_rng(0)
    sites = [random.gamma(shape, size=rows) for shape, rows in ((2, 50_000), (5, 3_000), (3, 300))]
    level = alert_level.alert_bin(
        [alert_level.Histogram.of(s, 10) for s in sites], list(map(len, sites)), rate
    )
    assert np.mean(np.concatenate(sites) > alert_level.edge(level)) == pytest.approx(rate, rel=0.1)


def test_rows_tied_at_the_level_are_not_flagged():
    scores = np.repeat([1.0, 2.0], [800, 200])
    assert alert_level.edge(alert_level.alert_bin([alert_level.Histogram.of(scores, 10)], [1_000], 0.05)) >= 2


@pytest.mark.parametrize("far", [3, 9, 10, 15, 20])
def test_a_gap_in_the_scores_does_not_throw_the_level_far_out(far):
    random = np.random.default_rng(far)
    sites = [np.append(random.gamma(9, size=500), random.normal(300, 3, far)) for _ in range(4)]
    level = alert_level.edge(
        alert_level.alert_bin([alert_level.Histogram.of(s, 10) for s in sites], [500 + far] * 4, 0.01)
    )
    assert 0.005 < np.mean(np.concatenate(sites) > level) < 0.02
