"""What `fit` tells about each site."""

from collections.abc import Sequence

from protocol.messages.base import Message
from protocol.messages.fit import Detector

_UNLIKE = 0.5
_APART = 1.5  # times the next site's unlikeness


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
    alert_rate: float | None = None  # of rows like its own; None if its counts cannot tell
    few_alerts: bool = False  # the rate is an estimate
    counted: bool | None = None  # for a private site, whether its real rows had a question left for the level
    drowned: bool = False  # all sites together expect too few alerts to count through the noise
    unlikeness: float | None = None
    unlike_in: str | None = None  # the column of its largest difference
    rough_rate: float = 0.0  # stands for a blank rate in the total, and is too rough to show
    alert_rate_at_most: float | None = None  # only in format 1, whose sites hid their fewest alerts


def least_alike(sites: Sequence[SiteSummary]) -> str:
    """A sentence, or none if there is nothing to compare."""
    ranked = sorted(
        (each for each in sites if each.unlikeness is not None), key=lambda each: -(each.unlikeness or 0)
    )
    if len(ranked) < 2:
        return ""
    first, second = (each.unlikeness or 0 for each in ranked[:2])
    if first < _UNLIKE:
        return "No site is much unlike the others."
    if len(ranked) == 2:
        return f"The two sites differ, most in {ranked[0].unlike_in}."
    if first < _APART * second:
        return "The sites differ, and no one site stands apart."
    return f"Site {ranked[0].site} is least like the others, most of all in {ranked[0].unlike_in}."
