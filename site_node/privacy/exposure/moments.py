"""Finds the rows that `top`'s exact moments and counts give away, so that the cap can count them.

The mean of a column that is zero in all but one row is that row's cell. So is the change in a mean since an
earlier job, if only one cell has changed.
"""

from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b

import numpy as np

from anomaly_math.exposure.sketches import ITEM_BITS, items_of, listed, sketch
from anomaly_math.runtime.kernel import Floats, Ints
from protocol.messages.columns import Description, match_key
from site_node.privacy.exposure.past import Sum, Term
from site_node.privacy.exposure.secrets import LEAST_TOLD, Secrets
from site_node.tables.table import Table

_ROWS = ""  # the subject of the sketches of whole rows; no column has this name
_FEW_ENOUGH_TO_FOLLOW = 500  # rows under a total, which is solved once all but two of them have left
_DOMINANT = 0.95  # of a column's variance
_DIGITS = ITEM_BITS // 4


def exposed_by(
    reply: Description, table: Table, pinned: Table, secrets: Secrets, min_group: int
) -> tuple[int, ...]:
    """`table` is `pinned` under the job's options."""
    rows = _row_items(secrets)
    changes = [each for each in map(listed, secrets.past.differences(_ROWS, sketch(rows))) if each]
    groups = [_names_of(change, rows, secrets) for change in changes]
    others = {name for group in groups if len(group) < min_group for name in group}
    is_new = np.isin(rows, [item for change in changes for item in change])
    found = list(_blanked(table, pinned, min_group))
    for column in (column for column in reply.columns if column.count):
        cells = table.numbers[:, table.number_names.index(column.name)]
        few, gone = _few_cells(match_key(column.name), cells, is_new, secrets, min_group)
        if gone and column.name in pinned.number_names:  # a blanked cell has not gone
            blanked = pinned.numbers[np.isnan(cells), pinned.number_names.index(column.name)]
            gone = {item: count for item, count in gone.items() if item not in _cell_items(blanked)}
        found += [few, _dominant(cells, column.mean, column.deviation, column.count)]
        if not any(min(change.values()) < 0 for change in changes):  # or the rows themselves have names
            others |= {_nameless(column.name, item, copy) for item in gone for copy in range(gone[item])}
    if len(table) <= _FEW_ENOUGH_TO_FOLLOW:
        groups.append(secrets.named(np.arange(len(table))))
    sums = [Sum(dict.fromkeys(group, Term(0.0, 0.0, 1e9)), LEAST_TOLD, derived=True) for group in groups]
    places = np.unique(np.concatenate([np.empty(0, np.int64), *found]))
    return tuple(sorted({*places.tolist(), *secrets.charge(places, sums, others)}))


def _row_items(secrets: Secrets) -> Ints:
    """The first digits of each row's hash."""
    letters = secrets.names.view(np.uint8).reshape(-1, secrets.names.itemsize)[:, :_DIGITS]
    digits = (letters & 15) + 9 * (letters >> 6)
    items: Ints = digits @ 16 ** np.arange(_DIGITS - 1, -1, -1)
    return items


def _names_of(change: Counter[int], rows: Ints, secrets: Secrets) -> list[str]:
    """A row that has gone keeps its whole name only if the ledger has it."""
    present = np.flatnonzero(np.isin(rows, list(change)))
    starts = {f"{item:0{_DIGITS}x}" for item in change.keys() - set(rows[present].tolist())}
    whole = {name[:_DIGITS]: name for name in list(secrets.left)} if starts else {}
    return sorted({*secrets.named(present), *(whole.get(start, start) for start in starts)})


def _blanked(table: Table, pinned: Table, min_group: int) -> Iterator[Ints]:
    """The rows of each rare value that the job calls missing. The count of missing cells tells of them."""
    for name in set(table.number_names) & set(pinned.number_names):
        cells = pinned.numbers[:, pinned.number_names.index(name)]
        yield _rare(
            cells, np.isnan(table.numbers[:, table.number_names.index(name)]), np.isnan(cells), min_group
        )
    for name in table.texts.keys() & pinned.texts.keys():
        codes = pinned.texts[name].codes
        yield _rare(codes, table.texts[name].codes < 0, codes < 0, min_group)


def _rare(cells: np.ndarray, missing: np.ndarray, was_missing: np.ndarray, min_group: int) -> Ints:
    blanked = np.flatnonzero(missing & ~was_missing)
    if missing.all():  # the site withholds the column
        return blanked[:0]
    _, values, counts = np.unique(cells[blanked], return_inverse=True, return_counts=True)
    return blanked[counts[values] < min_group]


def _few_cells(
    subject: str, cells: Floats, is_new: np.ndarray, secrets: Secrets, min_group: int
) -> tuple[Ints, dict[int, int]]:
    """Where the column, or its change since an earlier job, is a few cells beside one common value.

    Returns their rows, and the count of each value that is no longer there.
    """
    filled = np.flatnonzero(~np.isnan(cells))
    items = _cell_items(cells[filled])
    own, rows, gone = sketch(items), [], dict[int, int]()
    changes = [own, *secrets.past.differences(subject, own)]
    small = (
        each for each in changes if np.count_nonzero(each[0, :, 1]) <= min_group
    )  # saves listing the rest
    for change in filter(None, map(listed, small)):
        few = {item: count for item, count in change.items() if abs(count) < min_group}
        if len(change) - len(few) > 1 or sum(map(abs, few.values())) >= min_group:
            continue
        for item, count in few.items():
            holders = filled[items == item][::-1]  # new rows mostly come last
            rows += holders[np.argsort(~is_new[holders], kind="stable")][: max(count, 0)].tolist()
        gone |= {item: -count for item, count in few.items() if count < 0}
    return np.array(rows, np.int64), gone


def _cell_items(cells: Floats) -> Ints:
    return items_of((cells + 0.0).view(np.int64))  # one zero


def _nameless(column: str, item: int, copy: int) -> str:
    """Stands for a row that has gone, of which only one cell is known."""
    return blake2b(repr((match_key(column), item, copy)).encode(), digest_size=12).hexdigest()


def _dominant(cells: Floats, mean: float, deviation: float, count: int) -> Ints:
    """One huge cell can be read off the deviation."""
    return np.flatnonzero(np.abs(cells - mean) > deviation * (_DOMINANT * count) ** 0.5 if deviation else [])
