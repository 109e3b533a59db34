"""Values and reasons as people read them."""

from collections.abc import Iterable
from typing import Any

from protocol.messages.columns import Reason

BASIS_WORDS = {"expected": "expected", "similar": "similar rows", "overall": "overall"}


def shown(value: Any) -> str:
    """A value for people to read."""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
    return "" if value is None else str(value)


def reasons_text(reasons: Iterable[Reason]) -> str:
    return "; ".join(
        f"{reason.column} {'missing' if reason.value is None else shown(reason.value)}"
        + ("" if reason.usual is None else f" ({BASIS_WORDS[reason.basis]} {shown(reason.usual)})")
        for reason in reasons
    )
