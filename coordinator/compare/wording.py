"""The words that findings share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from protocol.listing import some_of


class Voice(NamedTuple):
    """Whom a sentence blames, whom it speaks of first, and how it names the two sides."""

    site: str | None
    sites: tuple[str, ...]
    here: str
    there: str

    @classmethod
    def blaming(cls, site: str, here: str = "here", there: str = "elsewhere") -> "Voice":
        return cls(site, (site,), here, there)

    @classmethod
    def between(cls, first: Sequence[str], second: Sequence[str]) -> "Voice":
        return cls(None, tuple(first), f"at {some_of(first, 3)}", f"at {some_of(second, 3)}")


def about(value: float, spread: float = 0.0) -> str:
    """Three digits, or as many as it takes to show a difference the size of `spread`."""
    if not math.isfinite(value):
        return "unknown"
    if not value or abs(value) < spread / 200:
        return "0"
    places = 2 - math.floor(math.log10(max(abs(value), spread)))
    if 0 < spread < abs(value):
        places = min(max(places, -math.floor(math.log10(spread))), places + 4)
    if not -12 < places < 9:
        return f"{value:.3g}"
    text = f"{round(value, places):,.{max(places, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float) -> str:
    return f"{min(max(share, 0), 1):.0%}"


def quoted(value: str) -> str:
    return f'"{value if len(value) <= 40 else value[:39] + "…"}"'
