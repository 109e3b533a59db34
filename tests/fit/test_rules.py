"""The scoring rules and the alert level, against plain versions of their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from anomaly_math.clustering.uniform import Groups
from anomaly_math.scoring import alert_level
from anomaly_math.scoring.format1 import Neighbours
from anomaly_math.scoring.nearest_mass import mean_distance
from anomaly_math.scoring.rules import Vote


def plain_mean_distance(distances, masses, wanted):
    total, left = 0.0, wanted
    for distance, mass in sorted(zip(distances, masses, strict=True)):
        total += distance * min(mass, left)
        left -= min(mass, left)
    return total / wanted


@given(st.integers(0, 9999), st.integers(1, 70), st.integers(1, 9), st.sampled_from(["plain", "ties", "far"]))
def test_mean_distance_is_right_to_five_digits(seed, count, width, kind):
    random = np.random.default_rng(seed)
    points, centres = random.normal(size=(131, width)), random.normal(size=(count, width))
    whitening = random.normal(size=(width if seed % 2 else 1, width))
    if kind == "ties":
        points, centres, whitening = points.round(), centres.round(), np.ones((1, width))
    if kind == "far":
        centres[0] *= 1e12
        points[::3] *= 70
    masses, wanted = random.dirichlet(np.ones(count)), random.uniform(0.001, 0.5)
    distances = cdist(points * whitening if len(whitening) == 1 else points @ whitening, centres)
    codes, surprises = random.integers(5, size=(131, seed % 3)), random.exponential(size=(5, count))
    distances = np.sqrt(distances**2 + surprises[codes].sum(axis=1))
    means = mean_distance(points, whitening, centres, masses, wanted, codes, surprises)
    expected = [plain_mean_distance(row, masses, wanted) for row in distances]
    assert means == pytest.approx(expected, rel=2e-5, abs=2e-5)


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
def test_neighbours_of_format_1(weights, expected):
    rule = Neighbours([NORTH, SOUTH], np.array(weights), np.ones(2), None, crowd=1)
    assert rule.scores(np.array([[1.0], [100]]), level=2) == pytest.approx([expected / 2, 0])


def test_a_stretch_moves_the_alert_but_keeps_the_rank():
    rule = Neighbours([NORTH, SOUTH], np.array([0.5, 0.5]), np.array([1.0, 10]), None, crowd=1)
    scores = rule.scores(np.array([[101.0], [110], [130], [13]]), level=2)
    assert scores == pytest.approx([0.5, 0.95, 1.5, 1.5])


@pytest.mark.parametrize(
    ("crowd", "expected"), [(0.02, 0.9 + 0.1 * 2 / 4), (0.05, (0.025 + 0.075 * 11) / 0.1 / 4)]
)
def test_a_minority_is_excused_only_if_it_is_a_crowd(crowd, expected):
    rule = Neighbours([NORTH, SOUTH], np.array([0.5, 0.5]), np.ones(2), None, crowd)
    assert rule.scores(np.array([[-1.0]]), level=4) == pytest.approx([expected])  # beside 2.5% of the mass


@pytest.mark.parametrize("rate", [0.001, 0.01, 0.2])
def test_the_level_flags_the_rate_of_the_weight(rate):
    random = np.random.default_rng(0)
    values, weights = random.gamma(3, size=20_000), random.uniform(1, 5, 20_000)
    level = alert_level.level_of(values, weights, rate)
    assert np.average(values > level, weights=weights) == pytest.approx(rate, rel=0.05)


@pytest.mark.parametrize(("tied", "flagged"), [(9, True), (19, True), (21, False), (200, False)])
def test_a_tie_is_flagged_whole_if_that_is_nearer_to_the_rate(tied, flagged):
    values = np.repeat([1.0, 4.0], [1_000 - tied, tied])
    assert alert_level.level_of(values, np.ones(1_000), 0.01) == pytest.approx(2 if flagged else 32**0.5)


@pytest.mark.parametrize("tail", ["gamma", "pareto"])
@pytest.mark.parametrize("true_level", [0.7, 1, 1.5, 4])
def test_noisy_counts_of_real_scores_correct_the_level(tail, true_level):
    random = np.random.default_rng(0)
    scores = random.gamma(6, size=6_000) if tail == "gamma" else 1 + random.pareto(3, 6_000)
    scores *= true_level / np.quantile(scores, 0.99)
    counts = np.bincount(np.searchsorted(alert_level.EDGES, scores), minlength=len(alert_level.EDGES) + 1)
    levels = [
        alert_level.corrected_level(counts + random.normal(0, 6.6, len(counts)), 6.6, 6_000, 0.01)
        for _ in range(20)
    ]
    assert 0.005 < np.quantile([np.mean(scores > level) for level in levels], 0.05) < 0.012
    assert 0.008 < np.quantile([np.mean(scores > level) for level in levels], 0.95) < 0.02


def test_counts_that_are_all_noise_leave_the_level_near_the_stand_ins():
    noise = np.random.default_rng(0).normal(0, 300, len(alert_level.EDGES) + 1)
    assert 0.8 < alert_level.corrected_level(noise, 300, 200, 0.01) < 1.3
