"""One site's work in the paper: cluster in each way, make each result a uniform model, and keep the best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anomaly_math.clustering.detectors import DETECTORS, NOISE, Parameters
from anomaly_math.clustering.geometry import centroids_of
from anomaly_math.clustering.kmeans import assign
from anomaly_math.clustering.minorities import minorities
from anomaly_math.clustering.quality import Index
from anomaly_math.clustering.uniform import (
    Groups,
    estimate_normal_share,
    normal_rows,
    split_into_groups,
    summarise,
    without_worst,
)
from anomaly_math.runtime.kernel import Floats, Ints

_ROWS_PER_GROUP = 20  # smaller groups describe their own rows better than new ones


@dataclass(frozen=True)
class Recipe:
    detectors: Sequence[str]
    parameters: Parameters
    index: Index
    normal_share: float | None
    groups: int | None
    most_groups: int
    min_group: int
    most_normal: float  # caps the estimate of `normal_share`
    minorities: bool


@dataclass(frozen=True)
class Local:
    detector: str
    quality: float | None
    groups: Groups


@dataclass(frozen=True)
class _Trial:
    detector: str
    quality: float | None
    points: Floats  # the normal ones
    labels: Ints
    trimmed: Floats


def best_model(points: Floats, recipe: Recipe, seed: Sequence[int]) -> Local:
    """There must be `min_group` points, in random order."""
    if len(points) < 3 * recipe.min_group:  # too few to leave any out, so they are one group
        return Local(recipe.detectors[0], None, summarise(points, np.zeros(len(points), np.int64)))
    share = recipe.normal_share or min(estimate_normal_share(points), recipe.most_normal)
    trials = [
        _try(detector, points, share, recipe, np.random.default_rng([*seed, *detector.encode()]))
        for detector in recipe.detectors
    ]
    best = max(trials, key=lambda trial: -1 if trial.quality is None else recipe.index.merit(trial.quality))
    return Local(best.detector, best.quality, _final_groups(best, recipe, np.random.default_rng(seed)))


def _final_groups(best: _Trial, recipe: Recipe, random: np.random.Generator) -> Groups:
    kept, labels = without_worst(best.points, best.labels, recipe.min_group)
    centroids, sizes = centroids_of(kept, labels, int(labels.max()) + 1)
    most = recipe.most_groups // 4 if recipe.minorities else 0
    members, minority = minorities(best.trimmed, centroids, most, recipe.min_group, random)
    room = recipe.most_groups - len(np.unique(minority))
    if len(centroids) > room:
        labels = assign(kept, centroids[np.argsort(-sizes, kind="stable")[:room]], recipe.min_group)
    return summarise(np.concatenate([kept, members]), np.concatenate([labels, labels.max() + 1 + minority]))


def _try(detector: str, points: Floats, share: float, recipe: Recipe, random: np.random.Generator) -> _Trial:
    clusters = DETECTORS[detector](points, recipe.parameters, random)
    normal = normal_rows(points, clusters, max(round(share * len(points)), 2 * recipe.min_group))
    points, clusters, trimmed = points[normal], clusters[normal], points[~normal]
    groups = recipe.groups or len(points) // max(_ROWS_PER_GROUP, 2 * recipe.min_group)
    groups = max(min(groups, recipe.most_groups, len(points) // recipe.min_group), 1)
    labels = split_into_groups(points, clusters, groups, recipe.min_group)
    only_noise = (clusters == NOISE).all()  # with no quality, it is chosen last of all
    quality = None if only_noise else recipe.index.measure(points, labels)
    return _Trial(detector, quality, points, labels, trimmed)
