"""Has sites compare all the uniform models on their rows, and weights each by its quality and diversity."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from anomaly_math.clustering.quality import QUALITY
from anomaly_math.scoring import diversity
from coordinator.fit.plan import FitPlan
from coordinator.sites import Job
from protocol.messages.fit import CompareModels, LocalModel

_MOST_JUDGES = 16  # every site judging every model would take time in the square of the sites
_JUDGED_ROWS = 16_000


class Weights(NamedTuple):
    qualities: list[float | None]
    diversities: list[float | None]
    weights: list[float]


def weigh(job: Job, names: Sequence[str], built: Sequence[LocalModel], plan: FitPlan) -> Weights:
    """Under `neighbours`, both indexes count only as far as a model accepts the other sites' rows.

    Rows that were made up are too regular, which gives tight groups that no real row falls in.
    """
    judges = np.linspace(0, len(names) - 1, min(len(names), _MOST_JUDGES)).round().astype(int)
    request = CompareModels(models=tuple(each.model for each in built), sample=_JUDGED_ROWS // len(judges))
    replies = job.ask({names[place]: request for place in judges}).values()
    tables = np.sum([each.cells for each in replies], axis=0).reshape(-1, 2, 2)
    index, qualities = QUALITY[plan.local.quality], [each.quality for each in built]
    diversities = diversity.diversities(tables, len(names), plan.diversity)
    if plan.combine == "neighbours" and len(names) > 1:
        others = judges[:, None] != np.arange(len(names))
        shares = np.average([each.accepted for each in replies], axis=0, weights=others).tolist()
        qualities = [
            each and index.discounted(each, share) for each, share in zip(qualities, shares, strict=True)
        ]
        diversities = [each and each * share for each, share in zip(diversities, shares, strict=True)]
    merits = [None if each is None else index.merit(each) for each in qualities]
    return Weights(qualities, diversities, diversity.weights(merits, diversities, plan.alpha).tolist())
