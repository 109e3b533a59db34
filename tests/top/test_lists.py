"""Neighbour lists and their rows against a stable sort of all distances."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from anomaly_math.neighbours.blocks import build_blocks
from anomaly_math.neighbours.lists import new_lists, tighten, tighten_by_all_pairs
from anomaly_math.neighbours.metric import new_metric


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("values", [6, 1000])
@pytest.mark.parametrize("rows, k", [(9000, 60), (9000, 400), (9000, 2000), (9000, 5000), (300, 400)])
def test_the_lowest_row_wins_a_tie(rows, k, values, indexed):
    points = np.random.default_rng(k).integers(0, values, (rows, 3)).astype(float)
    asked = np.arange(0, rows, rows // 20)
    lists, found = new_lists(len(asked), k), np.full((len(asked), k), -1)
    if indexed:
        tighten(build_blocks(points, new_metric()), points[asked], lists, skip=asked, rows=found)
    else:
        tighten_by_all_pairs(points, new_metric(), points[asked], lists, skip=asked, rows=found)
    distances = cdist(points[asked], points)
    distances[np.arange(len(asked)), asked] = np.inf
    count = min(k, rows - 1)
    assert np.array_equal(lists[:, :count], np.sort(distances)[:, :count])
    assert np.array_equal(found[:, :count], np.argsort(distances, kind="stable")[:, :count])
    assert (lists[:, count:] == np.inf).all() and (found[:, count:] == -1).all()
