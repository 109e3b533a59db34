"""Lists of names in messages."""

from collections.abc import Sequence


def some_of(items: Sequence[str], most: int = 20) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
