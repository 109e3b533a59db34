"""Deals the rows of one labelled table out to a test part and to sites."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from anomaly_math.clustering.geometry import nearest_centre
from anomaly_math.clustering.kmeans import kmeans
from anomaly_math.runtime.kernel import Floats, Ints

Split = Literal["random", "skewed"]

_CLUSTERS = 10
_CONCENTRATION = 0.1  # of the Dirichlet draw: most of a cluster goes to one site


def hold_out(anomalous: NDArray[np.bool_], share: float, random: np.random.Generator) -> tuple[Ints, Ints]:
    """The training rows and the test rows, in random order. The test part takes `share` of each class."""
    order = random.permutation(len(anomalous))
    tested = np.zeros(len(order), bool)
    for members in (np.flatnonzero(anomalous[order]), np.flatnonzero(~anomalous[order])):
        tested[random.choice(members, max(round(share * len(members)), 1), replace=False)] = True
    return order[~tested], order[tested]


def deal(points: Floats, sites: int, split: Split, random: np.random.Generator) -> Ints:
    """A site for each point; they come in random order. A skewed split deals out clusters unevenly."""
    if split == "random":
        return np.arange(len(points)) % sites
    clusters = nearest_centre(points, kmeans(points, _CLUSTERS, random))[0]
    dealt = np.empty(len(points), np.int64)
    for cluster in np.unique(clusters):
        members = clusters == cluster
        dealt[members] = random.choice(sites, members.sum(), p=random.dirichlet([_CONCENTRATION] * sites))
    return dealt
