"""Flattens points of the feature space onto the plane that shows them best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from anomaly_math.runtime.kernel import Floats
from protocol.messages.columns import FeatureSpace
from site_node.output.filters import cell
from site_node.scoring.features import typical_point

_MOST_TO_STEER = 200  # points of a kind; the SVD's cost grows with their square
_MOST_PULL = 3  # times the median point's, so that one wild row does not choose the plane
_MOST_NAMED = 3
_LONGEST_NAME = 30


@dataclass(frozen=True)
class Projection:
    places: Floats  # of shape (points, 2), with the average row at the origin
    titles: list[str]  # of the two axes
    kept: float  # the mean share of a point's squared distance from the average row that the plane shows


def project(kinds: Sequence[Floats], space: FeatureSpace) -> Projection:
    """Onto the two leading singular vectors of the points' offsets from the average row.

    Each kind of point has an equal say, or a few outliers would be lost among many groups.
    """
    offsets = [points - typical_point(space) for points in kinds]
    axes = _leading_axes(np.concatenate([_steering(each) for each in offsets]))
    every = np.concatenate(offsets)
    directions, _ = _directions(every)
    shares = ((directions @ axes.T) ** 2).sum(axis=1) / (directions**2).sum(axis=1)
    features = _feature_names(space)
    titles = [_title(axis, features) for axis in axes]
    return Projection(every @ axes.T, titles, float(shares.mean()) if len(shares) else 1.0)


def thinned(points: Floats, most: int) -> Floats:
    """At most `most` of the points, evenly spaced."""
    return points[:: max(-(-len(points) // most), 1)]


def _directions(offsets: Floats) -> tuple[Floats, Floats]:
    """The offsets that are not zero, as directions and sizes. Their own squares could overflow or vanish."""
    sizes = abs(offsets).max(axis=1)
    away = sizes > 0
    return offsets[away] / sizes[away, None], sizes[away]


def _steering(offsets: Floats) -> Floats:
    """Some of the offsets, with the wildest pulled in, and a sum of squares of 1."""
    directions, sizes = _directions(thinned(offsets, _MOST_TO_STEER))
    if not len(sizes):
        return directions
    most = _MOST_PULL * np.median(sizes)
    pulled: Floats = directions * (np.minimum(sizes, most) / most)[:, None]
    return pulled / np.linalg.norm(pulled)


def _leading_axes(steering: Floats) -> Floats:
    """Two rows. One is all zeros if the points have no spread left for it."""
    axes = np.zeros((2, steering.shape[1]))
    if len(steering):
        with threadpool_limits(1):  # on a busy machine, threads wait for each other far longer than they work
            _, spreads, vectors = np.linalg.svd(steering, full_matrices=False)
        for place, vector in enumerate(vectors[spreads > 1e-9 * spreads[0]][:2]):
            axes[place] = vector * np.sign(vector[abs(vector).argmax()])
    return axes


def _feature_names(space: FeatureSpace) -> list[tuple[str, str]]:
    """What it means to go up each feature, and to go down."""
    names = []
    for column in space.columns:
        name = cell(column.name, _LONGEST_NAME)
        if column.kind == "number":
            names.append((f"higher {name}", f"lower {name}"))
        else:
            levels = [cell(level, _LONGEST_NAME) for level in (*column.levels, "rare")]
            names += [(f"{name} is {level}", f"{name} is not {level}") for level in levels]
    return names


def _title(axis: Floats, features: list[tuple[str, str]]) -> str:
    if not axis.any():
        return "nothing: the points lie on one line"
    order = np.argsort(-abs(axis), kind="stable")
    strong = order[abs(axis[order]) >= abs(axis).max() / 2]
    named = ", ".join(features[place][int(axis[place] < 0)] for place in strong[:_MOST_NAMED])
    return f"{named}, and more" if len(strong) > _MOST_NAMED else named
