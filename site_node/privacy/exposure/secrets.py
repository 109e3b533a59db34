"""Which of a site's rows are still secret, and when exact sums give them away.

One rule judges every sum: the rows under it that are still secret must hold more bits than it tells. A row
shares its bits among all the sums that it stands in, over all jobs.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence, Set
from functools import cache

import numpy as np
from numpy.typing import NDArray

from anomaly_math.runtime.kernel import Floats, Ints
from protocol.messages.top import SUM_BITS
from site_node.privacy.exposure.past import PastTotals, Sum

_SPARE_BITS = 5  # at least 32 solutions must be left
_MOST_BITS = 13  # that one row lends to one sum
LEAST_TOLD = 2.0 * _MOST_BITS  # of a total that leaves, so that two rows never cover it
_SAME_STEP = 2.0**-8
_LONGEST = 32  # rows in a difference that is worth following
_MOST_ALIKE = 12  # earlier sums that a new one is subtracted from


class Secrets:
    """Row i goes by `names[i]`. `left` names the rows that are charged already, and `cap` is their limit."""

    def __init__(self, names: NDArray[np.bytes_], left: Set[str], past: PastTotals) -> None:
        self.names, self.left, self.past = names, left, past
        self.cap: int | None = None
        self.charged: set[str] = set()  # what the ledger does not hold yet
        self.gone: list[str] = []  # rows that the table no longer holds take the places after its last

    @property
    def room(self) -> float:
        return math.inf if self.cap is None else max(self.cap - len(self.left), 0)

    def named(self, rows: Ints) -> list[str]:
        return list(map(bytes.decode, self.names[rows].tolist()))

    def are_secret(self, rows: Ints) -> NDArray[np.bool_]:
        """Shaped like `rows`, where -1 is no row."""
        distinct = np.unique(rows[rows >= 0])
        secret = np.fromiter(map(self._is_secret, self.named(distinct)), bool, len(distinct))
        return np.isin(rows, distinct[secret])

    def charge(self, rows: Ints, sums: Iterable[Sum] = (), others: Collection[str] = ()) -> tuple[int, ...]:
        """Give up rows, by place or by name, and tell sums. Returns the other rows that this exposes."""
        changed = {*self.named(rows), *others}
        self.charged |= changed
        stored = cache(lambda number: self._secret_part(self.past.sum(number)))  # each is read only once
        for total in sums:
            changed |= self._remember(total, stored)
        exposed = set(others)
        while changed := self._solvable(changed, stored):
            self.charged |= changed
            exposed |= changed
        return self._places(sorted(exposed))

    def _is_secret(self, name: str) -> bool:
        return name not in self.left and name not in self.charged

    def _secret_part(self, total: Sum) -> Sum:
        return total._replace(terms={row: term for row, term in total.terms.items() if self._is_secret(row)})

    def _remember(self, total: Sum, stored: Callable[[int], Sum]) -> set[str]:
        """With its difference from the earlier sums of nearly the same distances."""
        total = self._secret_part(total)
        earlier = list(map(stored, self.past.sums_like(total, _SAME_STEP, _MOST_ALIKE)))
        if not total.terms or any(_are_same(each, total) for each in earlier):
            return set()
        differences = (_difference(total, each) for each in earlier if not total.derived)
        new = [total, *filter(None, differences)]
        for each in new:
            self.past.add(each)
        return {row for each in new for row in each.terms}

    def _solvable(self, changed: set[str], stored: Callable[[int], Sum]) -> set[str]:
        sums = [self._secret_part(stored(each)) for each in self.past.sums_over(changed)]
        uses = self.past.uses({row for each in sums for row in each.terms})

        def is_covered(total: Sum) -> bool:
            shares = {row: 1 / uses.get(row, 1) for row in total.terms}
            cover = sum(min(term.bits * shares[row], _MOST_BITS) for row, term in total.terms.items())
            return cover >= total.told + _SPARE_BITS * max(shares.values(), default=0)

        return {row for each in sums if not is_covered(each) for row in each.terms}

    def _places(self, names: Sequence[str]) -> tuple[int, ...]:
        if not names:
            return ()
        found = np.flatnonzero(np.isin(self.names, np.array(names, self.names.dtype)))
        present = dict(zip(self.named(found), found.tolist(), strict=True))
        self.gone += [name for name in names if name not in present and name not in self.gone]
        return tuple(
            present[name] if name in present else len(self.names) + self.gone.index(name) for name in names
        )


def would_hide(bits: Floats) -> NDArray[np.bool_]:
    """For each line of rows' bits, whether they could cover one sum."""
    hides: NDArray[np.bool_] = np.minimum(bits, _MOST_BITS).sum(axis=1) >= LEAST_TOLD + _SPARE_BITS
    return hides


def bits_told(width: float, precision: float) -> float:
    """By a number of this precision, about something that was known to within `width`."""
    return min(math.log2(max(width / precision, 1.0)), 2.0 * SUM_BITS) if precision else 2.0 * SUM_BITS


def _are_same(one: Sum, other: Sum) -> bool:
    return one.terms.keys() == other.terms.keys() and all(
        term.distance == other.terms[row].distance for row, term in one.terms.items()
    )


def _difference(one: Sum, other: Sum) -> Sum | None:
    """Rows that are nearly as far in both sums cancel, and leave a less precise sum over the rest."""
    if len(one.terms.keys() ^ other.terms.keys()) > _LONGEST:
        return None
    blur, terms = 0.0, one.terms | other.terms
    for row in one.terms.keys() & other.terms.keys():
        gap = abs(one.terms[row].distance - other.terms[row].distance)
        if gap <= terms[row].distance * _SAME_STEP:
            blur += gap
            del terms[row]
    if not terms or len(terms) == len(one.terms.keys() | other.terms.keys()) or len(terms) > _LONGEST:
        return None
    told = min(bits_told(sum(term.width for term in terms.values()), blur), max(one.told, other.told))
    return Sum(terms, told, derived=True) if told else None
