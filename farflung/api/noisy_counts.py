"""Counts that carry noise: their sums, and their words."""

import math
from collections.abc import Iterable

from coordinator.score import estimate
from protocol.messages.score import NoisyCount

TOO_FEW = "too few to tell"
EXPLANATION = (
    "Each site adds noise to its counts, so that they give no row away. 19 times in 20 the true count is "
    f"within the ± margin, and “{TOO_FEW}” may be none. The worklists at the sites are exact."
)


def total(counts: Iterable[NoisyCount]) -> NoisyCount:
    """The sites draw their noise independently, so margins add as squares."""
    every = list(counts)
    return NoisyCount.model_construct(
        rows=sum(each.rows for each in every),
        flagged=sum(each.flagged for each in every),
        margin=math.ceil(math.hypot(*(each.margin for each in every))),
        persons=any(each.persons for each in every),
    )


def can_tell(count: NoisyCount) -> bool:
    """Whether it is exact, or stands clear of its noise."""
    return not count.margin or estimate(count) > count.margin


def in_words(count: NoisyCount) -> str:
    if not count.margin or not count.rows:
        return f"{estimate(count):,}"
    return f"{estimate(count):,} ± {count.margin:,}" if can_tell(count) else TOO_FEW


def sentence(count: NoisyCount, rows: str) -> str:
    """`rows` says which rows were counted."""
    if can_tell(count) and count.persons:
        return f"Flagged rows of {in_words(count)} persons, among {rows}."
    if can_tell(count):
        return f"Flagged {in_words(count)} of {rows}."
    most = min(estimate(count) + count.margin, count.rows)
    return f"Of {rows}, those flagged are {TOO_FEW}: at most about {most:,}."
