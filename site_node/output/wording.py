"""Values and reasons as people read them."""

from collections.abc import Iterable
from typing import Any

from protocol.messages.columns import Reason

BASIS_WORDS = {"expected": "expected", "similar": "similar rows", "overall": "overall"}


def shown(value: Any) -> str:
    """A value for people to read. A short number is as it was written, and a long one is rounded."""
    if isinstance(value, float):
        if float(short := f"{value:.10g}") == value and abs(value) < 1e5:
            return short
        return f"{value:.2f}".rstrip("0").rstrip(".") if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
    return "" if value is None else str(value)


def reasons_text(reasons: Iterable[Reason]) -> str:
    return "; ".join(
        f"{reason.column} {'missing' if reason.value is None else shown(reason.value)}"
        + ("" if reason.usual is None else f" ({BASIS_WORDS[reason.basis]} {shown(reason.usual)})")
        for reason in reasons
    )
