"""Builds what the `neighbours` rule needs from the sites' weighted uniform models."""

import numpy as np

from anomaly_math.clustering.kmeans import merged
from anomaly_math.runtime.kernel import Floats
from anomaly_math.runtime.one_thread import one_thread
from anomaly_math.scoring.axes import FARTHEST, typical, weighted_median
from anomaly_math.scoring.cells import Categories
from anomaly_math.scoring.mixture import Mixture, Sums
from anomaly_math.scoring.neighbours import damped
from anomaly_math.scoring.shapes import root_of, variances
from coordinator.sites import Job
from protocol.messages.fit import SumParts
from protocol.messages.model import FederatedModel
from protocol.messages.neighbours import MAX_CENTRES, MAX_PARTS, ColumnAxes, Neighbourhood, Parts, root_shape

_ROUNDS = 3
_LEAST_PARTS, _MOST_ENTRIES = 4, 1 << 18
_RIDGE = 0.05  # of the mean variance, added in every direction
_FOREIGN = 0.1  # a site with less than this of its due in a part has none of it
_APART, _STRAYS = 0.3, 3  # of the due, and rows


def with_neighbourhood(
    job: Job, rows: dict[str, int], model: FederatedModel, axes: ColumnAxes, categories: Categories, seed: int
) -> FederatedModel:
    """A site's mass is its weight times the root of its rows, and its groups share it by their counts.

    So a small site counts for more than its rows, but one that is all anomalies does not pass for ordinary.
    """
    models, width = [each.model for each in model.members], len(axes.units)
    centroids = np.concatenate([each.centroids for each in models]).clip(-FARTHEST, FARTHEST)
    counts = np.concatenate([each.counts for each in models])
    weights = np.sqrt(list(rows.values())) * [each.weight for each in model.members]
    masses = np.concatenate(
        [w * each.counts / each.counts.sum() for w, each in zip(weights / weights.sum(), models, strict=True)]
    )

    def at_most(count: int) -> tuple[Floats, Floats, Floats]:
        labels = merged(damped(centroids), masses, count, seed)  # or a site in other units would take most
        centres = np.zeros((labels.max() + 1, centroids.shape[1]))
        np.add.at(centres, labels, centroids * (masses / np.bincount(labels, masses)[labels])[:, None])
        values = centres[:, width:].clip(0, 1) * np.bincount(labels, counts)[:, None]
        return (
            (np.bincount(labels, masses) / masses.sum()).clip(max=1),  # a sum may round up
            centres[:, :width].copy(),
            categories.shares(values),
        )

    lines, _ = root_shape(width)
    wanted = min(
        min(sum(rows.values()), counts.sum()) // (8 * width + 50), _MOST_ENTRIES // (lines * width + 1)
    )
    shares, centres, values = at_most(int(np.clip(wanted, _LEAST_PARTS, MAX_PARTS)))
    unit = np.eye(width) if lines > 1 else np.ones((1, width))
    mixture = Mixture(shares, centres, np.array([unit] * len(shares)), values, categories)
    for _ in range(_ROUNDS):
        mixture, pooled, own = _refit(job, rows, mixture, axes.floors)

    masses, centres, values = at_most(MAX_CENTRES)
    with one_thread():
        whitening = root_of(pooled, axes.floors + _RIDGE * variances(pooled).clip(0).sum() / max(width, 1))
    found = Neighbourhood(
        axes=axes,
        parts=_parts(mixture),
        masses=masses,
        centres=centres,
        values=values,
        whitening=whitening,
        stretches=np.ones(len(mixture.shares)),
        fences=np.ones(len(model.space.columns)),
    )
    members = tuple(
        member.model_copy(update={"affinities": each.clip(max=1e9)})
        for member, each in zip(model.members, _affinities(own, mixture.shares), strict=True)
    )
    return model.model_copy(update={"members": members, "neighbourhood": found})


def _affinities(own: Floats, shares: Floats) -> Floats:
    """By site and part, the site's rows there over its due. A part that is foreign to it gets 0."""
    due = own.sum(axis=1, keepdims=True) * shares
    found = (own + 1) / (due + 1)
    # A small site's counts prove little. But if the part or the site stands apart, a few rows are strays.
    usual = np.minimum(typical(found, due), weighted_median(found.T, due.T)[:, None])
    foreign = (found < _FOREIGN) | (usual < _APART) & (own < _STRAYS + _FOREIGN * due)
    return np.where(foreign & (own < own.max(axis=1, keepdims=True)), 0, found)


def _refit(
    job: Job, rows: dict[str, int], mixture: Mixture, floors: Floats
) -> tuple[Mixture, Floats, Floats]:
    """One round. Returns the new mixture, the pooled covariance, and each site's rows in each part."""
    replies = list(job.ask(dict.fromkeys(rows, SumParts(parts=_parts(mixture)))).values())
    held, summed = np.array(list(rows.values()), float), np.array([each.rows.sum() for each in replies])
    known = np.minimum(held, summed)  # a stand-in may be longer than its table, and a sample is shorter
    factors = held / summed * known.sum() / held.sum()
    totals = (
        np.einsum("i,i...", factors, [getattr(each, name) for each in replies]) for name in Sums._fields
    )
    with one_thread():
        mixture, kept, pooled = mixture.refitted(Sums(*totals), floors)
    return mixture, pooled, np.array([each.rows[kept] for each in replies]) * (known / summed)[:, None]


def _parts(mixture: Mixture) -> Parts:
    return Parts(shares=mixture.shares, centres=mixture.centres, roots=mixture.roots, values=mixture.values)
