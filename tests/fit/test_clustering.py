import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

from anomaly_math.clustering.detectors import DETECTORS, NOISE, Parameters
from anomaly_math.clustering.kmeans import assign, kmeans
from anomaly_math.clustering.uniform import estimate_normal_share, normal_rows, split_into_groups, summarise


@pytest.fixture
def random():
    return np.random.default_rng(0)


def blobs(random, rows):
    labels = random.integers(0, 4, rows)
    return random.normal(size=(rows, 2)) + 30 * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[labels], labels


@pytest.mark.parametrize("name", DETECTORS)
def test_each_detector_finds_separate_clusters_beyond_its_sample(name, random):
    points, truth = blobs(random, 6_000)
    labels = DETECTORS[name](points, Parameters(clusters=4, map_side=2, eps=3), random)
    assert adjusted_rand_score(truth, labels) > 0.99


@pytest.mark.parametrize("eps", [0.2, 0.35, 0.6])
def test_dbscan_agrees_with_scikit_learn(eps, random):
    points = blobs(random, 400)[0]
    labels = DETECTORS["dbscan"](points, Parameters(eps=eps, min_points=4), random)
    expected = DBSCAN(eps, min_samples=4).fit(points)
    core = expected.core_sample_indices_  # a border point may join either of two clusters
    assert np.array_equal(labels == NOISE, expected.labels_ == -1)
    assert adjusted_rand_score(labels[core], expected.labels_[core]) == 1


def test_kmeans_has_no_more_centres_than_distinct_points(random):
    assert sorted(kmeans(np.array([[0.0], [5.0]] * 50), 8, random).ravel()) == [0, 5]


def test_a_centre_with_too_few_points_is_given_up():
    points = np.array([[0.0], [0], [0], [10], [10], [10], [100]])
    assert assign(points, np.array([[100.0], [0], [50], [10]]), 3).tolist() == [0, 0, 0, 1, 1, 1, 1]


def test_trimming_follows_the_papers_order():
    # The largest cluster is at 0. The one at 10 comes before the one at -20, and noise comes last.
    points = np.array([[-21.0], [-1], [0], [1], [9], [11], [-19], [0.5]])
    labels = np.array([2, 0, 0, 0, 1, 1, 2, NOISE])
    kept = [points[normal_rows(points, labels, count), 0].tolist() for count in (4, 6, 7)]
    assert kept == [[-1, 0, 1, 9], [-1, 0, 1, 9, 11, -19], [-21, -1, 0, 1, 9, 11, -19]]


def test_the_normal_share_follows_the_data(random):
    points = random.normal(size=(1_000, 5))
    assert estimate_normal_share(points) == 1
    points[:30] += 20
    assert estimate_normal_share(points) == 0.97


def test_groups_are_shared_out_by_size(random):
    labels = np.repeat([0, 1], [900, 300])
    groups = split_into_groups(random.normal(size=(1_200, 2)) + 50 * labels[:, None], labels, 8, 10)
    assert [len(set(groups[labels == cluster])) for cluster in (0, 1)] == [6, 2]


def test_a_radius_comes_from_moments_and_has_a_floor():
    groups = summarise(np.array([[-3.0], [-1], [1], [3], [7], [7]]), np.array([0, 0, 0, 0, 1, 1]))
    # Distances 3, 1, 1, 3 have mean 2 and deviation 1.
    assert groups.radii[0] == pytest.approx((2 + 3 * 1) * (5 / 3) ** 0.5)
    assert 0 < groups.radii[1] < groups.radii[0]
    assert (groups.centroids.ravel().tolist(), groups.counts.tolist()) == ([0, 7], [4, 2])
