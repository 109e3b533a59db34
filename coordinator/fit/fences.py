"""Sets the model's fences from what the sites have sent already."""

from collections.abc import Sequence

import numpy as np

from anomaly_math.scoring.fences import reaches_of
from protocol.messages.columns import FeatureSpace
from protocol.messages.fit import LocalModel
from protocol.messages.model import Fences


def fences_of(
    space: FeatureSpace, built: Sequence[LocalModel], rows: Sequence[int], height: float
) -> Fences | None:
    """None without a covariance. Categories, and numbers that are mostly one value, have no fence."""
    sent = [
        (each.covariance, count)
        for each, count in zip(built, rows, strict=True)
        if each.covariance is not None
    ]
    if not sent:
        return None
    means, deviations = np.concatenate(
        [
            [[(each.mean - each.centre) / each.scale, each.deviation / each.scale]]
            if each.kind == "number"
            else np.zeros((each.width, 2))
            for each in space.columns
        ]
    ).T
    stepped = np.any([each.steps for each in built if each.steps is not None], axis=0)
    models = [each.model for each in built]
    offsets = np.concatenate([model.centroids for model in models]) - means
    shares = np.concatenate(
        [m.counts / m.counts.sum() * count for m, count in zip(models, rows, strict=True)]
    )
    covariances, counts = zip(*sent, strict=True)
    reaches = reaches_of(np.where(stepped, 0, deviations), offsets, shares, covariances, counts)
    return Fences(reaches=reaches, height=height)
