"""The mixture and the axes, against SciPy and plain linear algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_t

from anomaly_math.scoring.axes import Outline, axes_of
from anomaly_math.scoring.cells import Categories, Cells
from anomaly_math.scoring.mixture import Mixture
from anomaly_math.scoring.shapes import root_of

NONE = Categories([])


def numbers(points):
    return Cells(points, np.empty((len(points), 0), np.int64))


def drawn(seed, parts, width, related):
    random = np.random.default_rng(seed)
    mixing = random.normal(size=(parts, width, width + 2))
    covariances = mixing @ mixing.transpose(0, 2, 1) * (1 if related else np.eye(width))
    stored = covariances if related else covariances.diagonal(axis1=1, axis2=2)[:, None]
    roots = np.array([root_of(each, np.zeros(width)) for each in stored])
    shares, centres = random.dirichlet(np.ones(parts)), random.normal(0, 2, (parts, width))
    return (
        Mixture(shares, centres, roots, np.empty((parts, 0)), NONE),
        covariances,
        random.normal(0, 3, (131, width)),
    )


@given(st.integers(0, 9999), st.integers(1, 5), st.integers(1, 7), st.booleans())
def test_a_row_goes_to_its_likeliest_part_and_a_repair_lowers_its_distance_as_said(
    seed, parts, width, related
):
    mixture, covariances, points = drawn(seed, parts, width, related)
    densities = [
        np.log(share) + multivariate_t(centre, covariance, df=6).logpdf(points)
        for share, centre, covariance in zip(mixture.shares, mixture.centres, covariances, strict=True)
    ]
    placed = mixture.place(numbers(points), mixture.shares)
    assert placed.parts.tolist() == np.argmax(densities, axis=0).tolist()
    residual, covariance = points[0] - mixture.centres[placed.parts[0]], covariances[placed.parts[0]]

    def square(kept):
        return residual[kept] @ np.linalg.solve(covariance[np.ix_(kept, kept)], residual[kept])

    gains = [square(np.arange(width)) - square(np.delete(np.arange(width), cell)) for cell in range(width)]
    assert mixture.misfits(placed, numbers(points).codes)[0] == pytest.approx(gains, rel=1e-4, abs=1e-5)


@given(st.integers(0, 9999), st.integers(2, 7), st.booleans())
def test_gaps_take_their_conditional_means(seed, width, related):
    mixture, (covariance,), points = drawn(seed, 1, width, related)
    gaps = np.random.default_rng(seed).random(points.shape) < 0.4
    cells, centre = numbers(np.where(gaps, np.nan, points)), mixture.centres[0]
    filled = mixture.place(cells, mixture.shares).points
    for row, gap, found in zip(points[:10], gaps, filled, strict=False):
        slopes = np.linalg.solve(covariance[np.ix_(~gap, ~gap)], covariance[np.ix_(~gap, gap)])
        assert found[gap] == pytest.approx(centre[gap] + (row - centre)[~gap] @ slopes, rel=1e-4, abs=1e-4)
    assert np.array_equal(filled[~gaps], points[~gaps])
    assert np.array_equal(mixture.expected(cells, mixture.shares), filled)


def test_fitting_recovers_a_t_distribution_though_a_column_is_half_missing():
    random, scatter = np.random.default_rng(0), np.array([[1, 0.8], [0.8, 1]])
    points = multivariate_t([1, -1], scatter, df=6).rvs(20_000, random_state=0)
    points[::2, 1] = np.nan
    mixture = Mixture(np.ones(1), np.zeros((1, 2)), np.eye(2)[None], np.empty((1, 0)), NONE)
    for _ in range(10):
        mixture, _, pooled = mixture.refitted(mixture.sums(numbers(points), random), np.zeros(2))
    assert mixture.centres[0] == pytest.approx([1, -1], abs=0.03)
    assert pooled == pytest.approx(scatter, abs=0.1)


def test_axes_follow_each_columns_shape_and_its_spread_within_sites():
    random = np.random.default_rng(0)
    sites = random.normal(size=(3, 4_000, 3))
    sites[..., 1], sites[..., 2] = np.exp(sites[..., 1]), 5 * (sites[..., 2] > 2)
    sites[1, :, 0] += 100
    sites[2, :, 0] *= 1_000
    axes = axes_of([Outline.of(each) for each in sites], np.ones(3))
    assert (axes.knees > 0).tolist() == [False, True, False]
    assert axes.units == pytest.approx([0.8, 0.75, 5], rel=0.1)  # the mean distance from the median
    assert axes.numbers(axes.points(sites[0])) == pytest.approx(sites[0], abs=1e-9)
