"""Stops a search that a site's cap is unlikely to see through, while most of that cap is left."""

import math
from collections.abc import Iterable
from functools import partial

from coordinator.sites import Job
from coordinator.top.standings import Standings
from protocol.errors import SiteRefused
from protocol.messages.top import Forecast, Outlook

_STEADY = 1.01
_ACTIVE_FOR_EACH_SENT = 8  # candidates retire most active rows, but hardly ever more than this


class Forecasts:
    """Asks each site once, as soon as the lower bound is about as high as it will get."""

    def __init__(self, job: Job, standings: Standings) -> None:
        self._job, self._standings = job, standings
        self._outlooks: dict[str, Outlook] = {}

    def check(self) -> None:
        job, plan, bound = self._job, self._standings.plan, self._standings.lower_bound
        if job.one_owner or plan.max_rounds:  # a round limit says that an inexact answer will do
            return
        asking = partial(Forecast, definition=plan.definition, lower_bound=bound.weight, lower_key=bound.key)
        if due := [name for name in job.names if name not in self._outlooks and self._is_due(name)]:
            self._outlooks |= job.ask({name: asking(share=self._share(name)) for name in due})
        if short := {name: each for name, each in self._outlooks.items() if self._is_short(name, each)}:
            raise SiteRefused(_advice(short, self._outlooks.values()), short)

    def _share(self, name: str) -> float:
        return self._standings.share(self._job.names.index(name))

    def _is_due(self, name: str) -> bool:
        """For a top n, the bound must have met the site's heaviest rows, and have stopped rising."""
        n, bounds = self._standings.plan.n, [each.lower_bound or 0 for each in self._standings.rounds[-2:]]
        steady = len(bounds) == 2 and bounds[1] <= _STEADY * bounds[0]
        return n is None or (steady and len(self._job.traffic[name].rows) >= n)

    def _is_short(self, name: str, outlook: Outlook) -> bool:
        standings = self._standings
        if outlook.room is None:
            return False
        # A site whose share of k is under one row overrates its weights, so the candidates must bear it out.
        credible = standings.plan.k * self._share(name) >= 1 or 2 * len(standings.keys) > standings.sent
        overflows = outlook.overflows and standings.plan.n is None and credible
        return overflows or outlook.active > _ACTIVE_FOR_EACH_SENT * max(outlook.room, 1)


def _advice(short: dict[str, Outlook], outlooks: Iterable[Outlook]) -> str:
    rooms = ", ".join(f"{each.room:,} at site {name}" for name, each in short.items())
    remedy = "allow_rows of " + ", ".join(f"{each.enough} at {name}" for name, each in short.items())
    highest = max(
        math.inf if each.threshold is None else each.threshold for each in outlooks if each.room is not None
    )
    if highest < math.inf:
        remedy = f"--threshold {highest * 1.005:.3g}, or {remedy}"  # rounded up
    return (
        f"The search stopped early, because it would need more rows than the caps have room for ({rooms}). "
        f"What should do: {remedy}. With --max-rounds N it goes on regardless, for N rounds."
    )
