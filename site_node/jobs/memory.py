"""Refuses a search that would not fit in memory, before it starts."""

from protocol.errors import InputError

_CELL_BYTES = 12  # a coordinate, and its copy in the index
_ROW_BYTES = 80  # a row's key, place and bound, and what sorts them
_LISTED_ROW_BYTES = 3_000  # a reported row with its reasons
_SURE_TO_FIT = 64 << 20


def check_room_for_rows(rows: int, columns: int) -> None:
    _check(
        rows * (columns * _CELL_BYTES + _ROW_BYTES),
        f"Searching {columns:,} columns",
        "Leave some out with --ignore, or spread the rows over several machines with --spark.",
    )


def check_room_for_lists(rows: int, columns: int, k: int) -> None:
    _check(
        rows * (8 * k + _CELL_BYTES * columns + 2 * _ROW_BYTES),
        f"With --method published or --save-model, keeping k={k:,} distances for every row",
        "Lower -k, or use the default method without --save-model.",
    )


def check_room_for_results(n: int, columns: int) -> None:
    _check(n * (_LISTED_ROW_BYTES + 32 * columns), f"Reporting n={n:,} rows", "Lower -n.")


def _check(needed: int, work: str, remedy: str) -> None:
    if needed <= _SURE_TO_FIT:
        return
    from anomaly_math.runtime.memory import available_bytes  # spares a small job the import

    if needed > (free := available_bytes()):
        raise InputError(
            f"{work} needs about {needed >> 20:,} MB of memory, and {free >> 20:,} MB are free. {remedy}",
            public=f"{work} needs more memory than is free. {remedy}",  # the size would tell the row count
        )
