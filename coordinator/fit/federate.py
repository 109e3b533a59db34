"""Coordinator half of `fit`: gather the sites' uniform models, weight and join them, and set the level."""

import numpy as np

from anomaly_math.scoring.axes import Outline, axes_of
from anomaly_math.scoring.cells import Categories
from coordinator.columns.agreement import Agreement
from coordinator.columns.roles import Scale
from coordinator.fit.level import with_level, with_real_level
from coordinator.fit.likeness import unlikeness
from coordinator.fit.neighbourhood import with_neighbourhood
from coordinator.fit.plan import FitPlan
from coordinator.fit.summary import SiteSummary
from coordinator.fit.weights import weigh
from coordinator.sites import Job, Progress
from protocol.errors import InputError
from protocol.messages.columns import FeatureSpace
from protocol.messages.fit import BuildModel, OutlineColumns
from protocol.messages.model import MAX_COORDINATE, MAX_MODEL_GROUPS, MAX_MODEL_SITES, FederatedModel, Member
from protocol.messages.neighbours import ColumnAxes


def federate(
    job: Job, agreement: Agreement, plan: FitPlan, scale: Scale, progress: Progress
) -> tuple[FederatedModel, list[SiteSummary]]:
    space, rows = agreement.space, {name: count for name, count in agreement.rows.items() if count > 0}
    groups, categories = _most_groups(plan, len(rows)), Categories.of(space.spreads)
    _check_magnitudes(space)

    progress(f"building uniform models at {len(rows)} site{'s' * (len(rows) != 1)}")
    request = OutlineColumns(numbers=len(space.numbers), values=len(categories.overall))
    outlines = list(job.ask(dict.fromkeys(rows, request)).values())
    axes = axes_of(
        [Outline(each.filled, each.differing, each.medians, each.ties, each.quantiles) for each in outlines],
        np.array([column.deviation for column in space.numbers]),
        alike=scale == "none",
    )
    build = BuildModel(
        settings=plan.local,
        width=space.width,
        most_groups=groups,
        axes=ColumnAxes(**vars(axes)) if plan.combine == "neighbours" else None,
        hold_out=bool(plan.alert_rate),
    )
    built = list(job.ask(dict.fromkeys(rows, build)).values())

    progress("comparing the models")
    weighed = weigh(job, list(rows), built, plan)
    members = tuple(
        Member(site=name, model=each.model, weight=weight)
        for name, each, weight in zip(rows, built, weighed.weights, strict=True)
    )
    model = FederatedModel(space=space, members=members, combine=plan.combine)
    if build.axes:
        progress("learning how the columns go together")
        model = with_neighbourhood(job, rows, model, build.axes, categories, plan.local.seed)

    progress("finding the alert level")
    model, alerts = with_level(job, rows, model, plan.alert_rate)
    if not job.one_owner:
        model, alerts = with_real_level(job, rows, model, plan.alert_rate, alerts)

    summaries = {name: SiteSummary(site=name, rows=count) for name, count in agreement.rows.items()}
    differences = unlikeness(outlines, list(rows.values()), space, axes, categories)
    for place, name in enumerate(rows):
        summaries[name] = SiteSummary(
            site=name,
            rows=rows[name],
            detector=built[place].detector,
            groups=len(built[place].model.counts),
            quality=weighed.qualities[place],
            diversity=weighed.diversities[place],
            weight=weighed.weights[place],
            stretch=model.members[place].stretch,
            unlikeness=differences[place][0],
            unlike_in=differences[place][1],
            **alerts[place],
        )
    return model, list(summaries.values())


def _most_groups(plan: FitPlan, sites: int) -> int:
    # The vote costs in proportion to all groups, and many sites need fewer each to cover the same ground.
    groups = plan.local.groups or int(np.clip(128 // sites, 16, 32))
    if sites > MAX_MODEL_SITES or sites * groups > MAX_MODEL_GROUPS:
        raise InputError(
            f"A model holds at most {MAX_MODEL_SITES} sites and {MAX_MODEL_GROUPS:,} groups in all, "
            f"not {sites:,} sites of {groups:,}. Join some files, or ask for fewer groups."
        )
    return groups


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
