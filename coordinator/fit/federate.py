"""Coordinator half of `fit`: gather the sites' uniform models, weight them, and set the alert level."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anomaly_math.clustering.quality import QUALITY
from anomaly_math.scoring import alert_level, diversity
from anomaly_math.scoring.rules import whitening_of
from coordinator.columns.agreement import Agreement
from coordinator.fit.draft import compare
from coordinator.fit.fences import fences_of
from coordinator.fit.plan import DEFAULT_ALERT_RATE, FitPlan
from coordinator.sites import Job, Progress
from protocol.errors import InputError
from protocol.messages.base import Message
from protocol.messages.columns import FeatureSpace
from protocol.messages.fit import BuildModel, CountScores, Detector, LocalModel
from protocol.messages.model import (
    MAX_COORDINATE,
    MAX_MODEL_GROUPS,
    MAX_MODEL_SITES,
    FederatedModel,
    Member,
)

_ALERTS_IN_SAMPLES = 1_000  # so that sampling moves the alert rate by about 3% of itself
_MOST_EXTRAPOLATED = 0.05  # a site's rate is left blank if it could be off by more


class SiteSummary(Message):
    """One site's line in the table that `fit` prints. A site that took no part has no detector."""

    site: str
    rows: int  # may be FEW
    detector: Detector | None = None
    groups: int | None = None
    quality: float | None = None
    diversity: float | None = None
    weight: float | None = None
    stretch: float | None = None
    alert_rate: float | None = None  # of its own rows, read from its histogram; None if that cannot tell
    few_alerts: bool = False  # under `min_group` rows of its sample, so that the rate is extrapolated
    alert_rate_at_most: float | None = None  # all that is sure where it flags so few
    rough_rate: float = 0.0  # stands for a blank rate in the total, and is too rough to show


def federate(
    job: Job, agreement: Agreement, plan: FitPlan, progress: Progress
) -> tuple[FederatedModel, list[SiteSummary]]:
    rows = {name: count for name, count in agreement.rows.items() if count > 0}
    progress(f"building uniform models at {len(rows)} site{'s' * (len(rows) != 1)}")
    built = list(job.ask(dict.fromkeys(rows, _build_request(agreement.space, plan, len(rows)))).values())
    model = _draft(agreement.space, plan, built)

    progress("comparing the models")
    model, verdict = compare(job, rows, model, built)
    diversities = diversity.diversities(verdict.tables, len(rows), plan.diversity)
    stretches = verdict.stretches.tolist() if plan.combine == "neighbours" else [1.0] * len(rows)
    merits = [
        None if each.quality is None else QUALITY[plan.local.quality].merit(each.quality) for each in built
    ]
    weights = diversity.weights(merits, diversities, plan.alpha).tolist()
    members = tuple(
        Member(model=each.model, weight=weight, stretch=stretch)
        for each, weight, stretch in zip(built, weights, stretches, strict=True)
    )
    fences = fences_of(agreement.space, built, list(rows.values()), height=2 * verdict.high)
    model = model.model_copy(update={"members": members, "fences": fences})

    progress("finding the alert level")
    histograms = _histograms(job, rows, model, plan.alert_rate or DEFAULT_ALERT_RATE)
    level = alert_level.alert_bin(histograms, list(rows.values()), plan.alert_rate) if plan.alert_rate else 0

    summaries = {name: SiteSummary(site=name, rows=count) for name, count in agreement.rows.items()}
    for place, name in enumerate(rows):
        summaries[name] = SiteSummary(
            site=name,
            rows=rows[name],
            detector=built[place].detector,
            groups=len(built[place].model.counts),
            quality=built[place].quality,
            diversity=diversities[place],
            weight=weights[place],
            stretch=stretches[place],
            **_alerts(histograms[place], level),
        )
    return model.model_copy(update={"level": alert_level.edge(level)}), list(summaries.values())


def _alerts(histogram: alert_level.Histogram, level: int) -> dict[str, Any]:
    """What a site's histogram tells of its alerts, as fields of its summary."""
    rate, hidden = histogram.share_above(level), histogram.hidden_share
    if level <= histogram.starts[0] or not hidden:
        return {"alert_rate": rate}
    if hidden > _MOST_EXTRAPOLATED:
        return {"rough_rate": rate, "alert_rate_at_most": hidden}
    return {"alert_rate": rate, "few_alerts": True, "alert_rate_at_most": hidden}


def _build_request(space: FeatureSpace, plan: FitPlan, sites: int) -> BuildModel:
    # Scoring costs in proportion to all groups, and many sites need fewer each to cover the same ground.
    groups = plan.local.groups or int(np.clip(128 // sites, 16, 32))
    if sites > MAX_MODEL_SITES or sites * groups > MAX_MODEL_GROUPS:
        raise InputError(
            f"A model holds at most {MAX_MODEL_SITES} sites and {MAX_MODEL_GROUPS:,} groups in all, "
            f"not {sites:,} sites of {groups:,}. Join some files, or ask for fewer groups."
        )
    _check_magnitudes(space)
    return BuildModel(
        settings=plan.local,
        width=space.width,
        most_groups=groups,
        covariance=plan.combine == "neighbours",
        minorities=plan.combine == "neighbours" and plan.local.normal_share is None,
    )


def _check_magnitudes(space: FeatureSpace) -> None:
    """Distances are summed as squares, which unscaled numbers could take out of the range of a float."""
    sizes = [
        (abs(column.mean - column.centre) + column.deviation) / column.scale if column.kind == "number" else 1
        for column in space.columns
    ]
    limit = MAX_COORDINATE**0.8
    if max(sizes) > limit or 0 < max(sizes) < 1 / limit:
        name = space.columns[sizes.index(max(sizes))].name
        raise InputError(f"Column {name!r} is too large or too small to fit as it is. Use --scale standard.")


def _draft(space: FeatureSpace, plan: FitPlan, built: Sequence[LocalModel]) -> FederatedModel:
    """All sites' models, with equal weights."""
    covariances = [each.covariance for each in built if each.covariance is not None]
    rows = [int(each.model.counts.sum()) for each in built if each.covariance is not None]
    # The largest, since a site with only a few of an uncommon value tells no step.
    steps = np.max([np.zeros(space.width), *(each.steps for each in built if each.steps is not None)], axis=0)
    return FederatedModel(
        space=space,
        members=tuple(Member(model=each.model, weight=1 / len(built)) for each in built),
        combine=plan.combine,
        whitening=whitening_of(covariances, rows, steps),
        crowd=plan.alert_rate or 1.0,
    )


def _histograms(
    job: Job, rows: dict[str, int], model: FederatedModel, rate: float
) -> list[alert_level.Histogram]:
    share = _ALERTS_IN_SAMPLES / rate / sum(rows.values())
    requests = {
        name: CountScores(model=model, sample=max(round(min(share, 1) * count), 10_000))
        for name, count in rows.items()
    }
    replies = job.ask(requests).values()
    return [alert_level.Histogram(each.starts, each.counts, each.min_group, each.excess) for each in replies]
