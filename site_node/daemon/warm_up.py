"""Compiles the kernels of `top`, or loads them from the disk cache, before a job has to wait for them."""

import numpy as np

from anomaly_math.columns.moments import column_moments
from anomaly_math.columns.scaling import scale_into
from anomaly_math.exposure.sketches import items_of, sketch
from anomaly_math.exposure.steps import HeldValues, steps_around
from anomaly_math.neighbours.blocks import build_blocks
from anomaly_math.neighbours.bounds import Bounds
from anomaly_math.neighbours.contrast import contrast
from anomaly_math.neighbours.metric import new_metric


def warm_up() -> None:
    numbers, points = np.arange(64.0)[:, None] ** 2, np.empty((64, 1))
    column_moments(numbers)
    scale_into(points, numbers, np.zeros((1, 2), np.int64), np.ones((1, 3)))
    Bounds(build_blocks(points, new_metric()), np.arange(64), k=1, weight="sum", own_rows=True).offer(
        1, seed=0
    )
    steps_around(HeldValues.of(points, new_metric()), points, np.ones((64, 1)))
    sketch(items_of(np.arange(64)))
    contrast(new_metric(), points, points, np.zeros((64, 1), np.int64))
