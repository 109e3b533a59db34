"""Quality, diversity and weights, against scikit-learn or values derived by hand."""

import numpy as np
import pytest
from sklearn import metrics

from anomaly_math.clustering.quality import QUALITY
from anomaly_math.scoring import diversity


@pytest.fixture(params=range(3))
def grouped(request):
    random = np.random.default_rng(request.param)
    labels = np.concatenate([random.integers(0, 4, 200), [4]])  # the last group has one point
    return random.normal(size=(201, 5)) + random.normal(0, 2, (5, 5))[labels], labels


def test_silhouette_is_the_mean_over_groups(grouped):
    points, labels = grouped
    values = metrics.silhouette_samples(points, labels)
    expected = np.mean([values[labels == label].mean() for label in range(5)])
    assert QUALITY["silhouette"].measure(points, labels) == pytest.approx(expected)


def test_davies_bouldin(grouped):
    assert QUALITY["davies-bouldin"].measure(*grouped) == pytest.approx(
        metrics.davies_bouldin_score(*grouped)
    )


def test_calinski_harabasz(grouped):
    expected = metrics.calinski_harabasz_score(*grouped)
    assert QUALITY["calinski-harabasz"].measure(*grouped) == pytest.approx(expected)


def test_dunn():
    # Centroids 1, 12 and 31; mean distances to them 1, 2 and 1.
    points, labels = np.array([[0.0], [2], [10], [14], [30], [32]]), np.array([0, 0, 1, 1, 2, 2])
    assert QUALITY["dunn"].measure(points, labels) == 11 / 2


@pytest.mark.parametrize("index", QUALITY.values(), ids=QUALITY)
def test_true_groups_have_more_merit_than_random_ones(index, grouped):
    points, labels = grouped
    shuffled = np.random.default_rng(0).permutation(labels)
    assert index.merit(index.measure(points, labels)) > index.merit(index.measure(points, shuffled)) >= 0
    assert index.measure(points, np.zeros_like(labels)) is None


@pytest.mark.parametrize("name", ["calinski-harabasz", "dunn"])
def test_an_index_that_divides_by_zero_is_undefined(name):
    assert QUALITY[name].measure(np.array([[0.0], [0], [1], [1]]), np.array([0, 0, 1, 1])) is None


def pair_jaccard(first, second):
    pairs = metrics.pair_confusion_matrix(first, second)
    return pairs[1, 1] / (pairs.sum() - pairs[0, 0])


ORACLES = {
    "adjusted-rand": metrics.adjusted_rand_score,
    "jaccard": pair_jaccard,
    "fowlkes-mallows": metrics.fowlkes_mallows_score,
}


@pytest.mark.parametrize("name", diversity.AGREEMENT)
def test_agreement_and_equation_8(name):
    random = np.random.default_rng(1)
    flags = (random.random(500) + random.normal(0, 0.2, (4, 500))) > [[0.7], [0.8], [0.9], [0.6]]
    agreement = np.array([[ORACLES[name](first, second) for second in flags] for first in flags])
    tables = diversity.pair_tables(flags)
    assert diversity.AGREEMENT[name](tables) == pytest.approx(agreement[np.triu_indices(4, 1)])
    unlikeness = 1 - (agreement.sum(axis=1) - 1) / 3
    assert diversity.diversities(tables, 4, name) == pytest.approx((unlikeness + unlikeness.std(ddof=1)) / 2)


def test_a_model_that_flags_nothing_has_no_diversity_and_two_have_no_spread():
    flags = np.array([[1, 1, 0, 0, 0], [0, 0, 0, 0, 0], [1, 0, 1, 0, 0]], bool)
    # Each of the others holds 4 pairs together, and they share 1: Jaccard 1/7.
    found = diversity.diversities(diversity.pair_tables(flags), 3, "jaccard")
    assert found == [pytest.approx(3 / 7), None, pytest.approx(3 / 7)]


def test_weights():
    # Quality shares 1/6, 2/6 (the mean of the others), 3/6; diversity is undefined, so equal.
    assert diversity.weights([1, None, 3], [None] * 3, 0.5) == pytest.approx([1 / 4, 1 / 3, 5 / 12])
    assert diversity.weights([1, 3], [0.3, 0.1], 0.25) == pytest.approx([0.625, 0.375])
    assert diversity.weights([0, 0], [0, 1], 0.0).min() > 0
