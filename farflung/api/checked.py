"""`checked=`: rows that people have looked at, and that a list of files leaves out."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace

from coordinator.sites import Sites
from coordinator.top.plan import TopPlan
from farflung.api.top_result import TopResult
from farflung.backends.owned import OwnedSites
from protocol.errors import InputError
from site_node.worklists.checked import NO_IDS, Checked

CheckedRows = str | os.PathLike[str] | Iterable[object] | None


def checked_at(sites: Sites, given: CheckedRows, id_name: str | None) -> Checked:
    if given is not None and not isinstance(sites, OwnedSites):
        raise InputError("--checked is for files. At a daemon, its operator runs `farflung site dismiss`.")
    return Checked.of(given, sites.names, id_name)


def top_unchecked(search: Callable[[TopPlan], TopResult], plan: TopPlan, checked: Checked) -> TopResult:
    """Checked rows still count as neighbours, so the others weigh what they did."""
    if not checked.ids:
        return search(plan)
    if plan.solving_set:
        raise InputError("--checked changes only the list. Save the model in a run without it.")
    more = len(checked.ids)
    while True:
        found = search(replace(plan, n=plan.n and plan.n + more))
        if found.agreement.id is None and not any(each.id for each in found.outliers):
            raise InputError(NO_IDS)
        places = [at for at, each in enumerate(found.outliers) if not checked.has(each.site, each.id)]
        if not plan.n or len(places) >= plan.n or len(found.outliers) < plan.n + more:
            break
        more *= 8  # rows share ids
    places = places[: plan.n]
    passed = places[-1] + 1 if len(places) == plan.n else len(found.outliers)
    outliers = [replace(found.outliers[at], rank=rank) for rank, at in enumerate(places, 1)]
    return replace(
        found, plan=plan, outliers=outliers, points=found.points[places], checked=passed - len(places)
    )
