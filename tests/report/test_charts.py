"""The projection and the axes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from farflung.report.charts import Axis, Chart, Series
from farflung.report.projection import project
from protocol.messages.columns import FeatureSpace, NumberColumn

SPACE = FeatureSpace(
    columns=tuple(NumberColumn(name=name, mean=0, deviation=1, centre=0, scale=1) for name in "abcd")
)


def test_points_in_a_plane_keep_their_distances():
    random = np.random.default_rng(0)
    points = random.normal(size=(50, 2)) @ random.normal(size=(2, 4))
    flat = project([points], SPACE)
    assert pdist(flat.places) == pytest.approx(pdist(points))
    assert flat.kept == pytest.approx(1)


def test_axes_are_named_by_their_columns():
    points = np.array([[4, -3, 0, 0], [-4, 3, 0, 0], [0, 0, -2, 0], [0, 0, 0, 1.0]])
    flat = project([points], SPACE)
    assert flat.titles == ["higher a, lower b", "higher c"]
    assert flat.places == pytest.approx(np.array([[5, 0], [-5, 0], [0, -2], [0, 0]]))
    assert flat.kept == pytest.approx(3 / 4)


def test_one_outlier_among_many_groups_gets_an_axis():
    groups = np.random.default_rng(0).normal(size=(500, 4)) * [1, 1, 1, 0]
    assert project([np.array([[0, 0, 0, 9.0]]), groups], SPACE).titles[0] == "higher d"


@given(st.lists(st.floats(-1e303, 1e303), max_size=4), st.none() | st.floats(1e-300, 1))
def test_an_axis_holds_its_values_in_order(values, knee_share):
    values = np.sort(values)
    knee = knee_share and knee_share * float(abs(values).max(initial=0)) / 50
    axis = Axis.around("", values, knee)
    places, ticks = axis.place(values), axis.ticks()
    assert (np.diff([0, *places, 100]) >= 0).all()
    assert 2 <= len({text for _, text in ticks}) == len(ticks) <= 8


def test_ticks_are_round_numbers():
    assert [text for _, text in Axis("", -300, 2_100).ticks()] == ["0", "500", "1k", "1.5k", "2k"]
    assert [text for _, text in Axis("", 1, 3, whole=True).ticks()] == ["1", "2", "3"]
    assert [text for _, text in Axis("", 0, 30_000, knee=2).ticks()] == ["0", "10", "100", "1k", "10k"]


def test_up_is_higher_and_close_marks_share_a_label():
    series = Series("", np.array([[0, 1], [1, 0], [0.01, 1]]), 0, ranks=[1, 2, 3])
    chart = Chart("", Axis("", 0, 1), Axis("", 0, 1), [series])
    assert list(chart.labels("wide")) == [(6, 6, "1, 3"), (94, 94, "2")]
