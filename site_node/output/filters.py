"""The templates' filters: numbers and names as people read them."""

from collections.abc import Callable, Sequence
from typing import Any

from protocol.listing import some_of
from protocol.messages.base import FEW
from site_node.output.wording import shown

_LONGEST_TEXT = 200
_MOST_NAMES = 8


def count(number: int | None) -> str:
    return "withheld" if number is None else "few" if number == FEW else f"{number:,}"


def counted(number: int, noun: str) -> str:
    return f"{count(number)} {noun}{'s' * (number != 1)}"


def figure(number: float) -> str:
    """A computed number, to four digits."""
    whole = isinstance(number, int) or number == 0 or 999.5 <= abs(number) < 1e12
    grouping = "," * (isinstance(number, int) or abs(number) >= 10_000)  # 2015 may be a year
    return f"{number:{grouping}.0f}" if whole else f"{number:#.4g}"


def percent(share: float, rough: bool = False) -> str:
    """`rough` is for a share that comes from a sample, or carries noise."""
    if 0 < share < 0.0001:
        return "under 0.01%"
    if rough:
        return f"about {float(f'{100 * share:.2g}'):g}%"
    return f"{100 * share:.2g}%" if share < 0.01 else f"{min(share, 0.999) if share < 1 else share:.1%}"


def size(number: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if number < 999.5:
            return f"{number:.3g} {unit}"
        number /= 1_000
    return f"{number:,.1f} GB"


def cell(value: Any, longest: int = _LONGEST_TEXT) -> str:
    """A user's value, cut short if it would swamp the page."""
    text = shown(value)
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def names(items: Sequence[str]) -> str:
    return some_of(list(map(cell, items)), _MOST_NAMES)


FILTERS: dict[str, Callable[..., str]] = {
    "count": count,
    "counted": counted,
    "figure": figure,
    "percent": percent,
    "size": size,
    "cell": cell,
    "names": names,
}
