"""Has the sites judge their rows by the draft model, and corrects the draft by what they find."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly_math.clustering.geometry import lengths
from anomaly_math.runtime.kernel import Floats, Ints
from anomaly_math.scoring import alert_level
from coordinator.sites import Job
from protocol.messages.columns import FeatureSpace
from protocol.messages.fit import CompareModels, LocalModel
from protocol.messages.model import FederatedModel

_MOST_LIFT = 1.25  # of the 99th percentile, by rare cells


class DraftCheck(NamedTuple):
    tables: Ints  # how often each pair of models agrees
    stretches: Floats
    high: float  # the highest site's 99th percentile, after its stretch


def compare(
    job: Job, rows: dict[str, int], draft: FederatedModel, built: Sequence[LocalModel]
) -> tuple[FederatedModel, DraftCheck]:
    """A rare cell is far out in a feature that otherwise never varies.

    If enough rows have one, those alone fill the alerts and hide errors in all other columns. Such features
    are then damped.
    """
    verdict, whitening, still = _verdict(job, rows, draft), draft.whitening, _still_features(built)
    if whitening is None or not still.any() or still.all():
        return draft, verdict

    def damped(factors: Floats | float) -> FederatedModel:
        return draft.model_copy(update={"whitening": np.where(still, factors, 1)[:, None] * whitening})

    allowed = _MOST_LIFT * _verdict(job, rows, damped(0)).high
    if verdict.high <= allowed:
        return draft, verdict
    # Huge amounts in one column must not damp an unseen category in another out of sight.
    least = allowed / (_rare_sizes(draft.space) * lengths(whitening))
    model = damped(np.clip(least, allowed / verdict.high, 1))
    return model, _verdict(job, rows, model)


def _still_features(built: Sequence[LocalModel]) -> NDArray[np.bool_]:
    """Those that vary neither within the groups nor between them."""
    centroids = np.concatenate([each.model.centroids for each in built])
    spreads = [each.covariance.diagonal() for each in built if each.covariance is not None]
    spreads += [each.steps for each in built if each.steps is not None]
    alike = np.isclose(centroids, centroids[0], rtol=1e-12, atol=0).all(axis=0)
    return np.asarray(alike & ~np.any(spreads, axis=0))


def _rare_sizes(space: FeatureSpace) -> Floats:
    """Infinite for all features but the categories' rare ones."""
    sizes = [[np.inf] * (each.width - 1) + [getattr(each, "rare", np.inf)] for each in space.columns]
    return np.concatenate(sizes)


def _verdict(job: Job, rows: dict[str, int], model: FederatedModel) -> DraftCheck:
    replies = job.ask(dict.fromkeys(rows, CompareModels(model=model))).values()
    tables = np.sum([each.cells for each in replies], axis=0).reshape(-1, 2, 2)
    typical, high = np.array(
        [(alert_level.edge(each.typical), alert_level.edge(each.high)) for each in replies]
    ).T
    stretches = alert_level.stretches(typical, high, list(rows.values()))
    return DraftCheck(tables, stretches, float((high / stretches).max()))
