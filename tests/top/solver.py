"""Studies all that `top` received about a table of four whole-number columns, and solves it for rows.

It shares no code with the product. It is told each column's range, and may try every row in it.
"""

import math
from collections import defaultdict
from contextlib import contextmanager

import numpy as np

from coordinator.sites import Sites

FEW_ROWS = 16  # a row and its mirror images in four columns
_ROUNDING = 1e-10


class Recorded(Sites):
    """Keeps every request with its reply."""

    def __init__(self, sites):
        self.sites, self.names, self.exchanges = sites, sites.names, []

    @contextmanager
    def job(self):
        with self.sites.job() as job:
            ask = job.ask

            def recording(requests):
                replies = ask(requests)
                self.exchanges += [(name, requests[name], reply) for name, reply in replies.items()]
                return replies

            job.ask = recording
            yield job

    def of(self, site, kind):
        return [each[1:] for each in self.exchanges if (each[0], type(each[1]).__name__) == (site, kind)]


class Around:
    """The possible rows and the real ones, by their distance from a point."""

    def __init__(self, point, space, span, rows, own):
        self.own = own  # the point's place, if it is one of the rows
        centres, scales = (
            np.array([getattr(each, name) for each in space.columns]) for name in ("centre", "scale")
        )
        squares = ((np.arange(span)[:, None] - centres) / scales - point).T ** 2
        self.halves = [np.sort(np.add.outer(*pair).ravel()) for pair in (squares[:2], squares[2:])]
        self.unlike_halves = [np.unique(half.round(11)) for half in self.halves]
        self.real = np.sqrt((((rows - centres) / scales - point) ** 2).sum(axis=1))
        self.whole = (scales == 1).all()

    def possible(self, low, high, halves=None):
        one, other = halves or self.halves
        one = one[one <= high**2 * (1 + _ROUNDING)]
        first = np.searchsorted(other, low**2 * (1 - _ROUNDING) - one)
        return int((np.searchsorted(other, high**2 * (1 + _ROUNDING) - one, side="right") - first).sum())

    def distances(self, low, high):
        """How many different ones are possible."""
        count = self.possible(low, high, self.unlike_halves)
        return max(min(count, high**2 - low**2 + 1) if self.whole else count, 1)

    def solved(self, low, high):
        """The real rows in the interval, if it admits only a few."""
        inside = (self.real >= low * (1 - _ROUNDING)) & (self.real <= high * (1 + _ROUNDING))
        return (
            set(np.flatnonzero(inside).tolist())
            if inside.any() and self.possible(low, high) <= FEW_ROWS
            else set()
        )


def recovered(record, site, rows, span, known=frozenset()):
    """Places of the site's rows that the numbers pin down. `known` rows can be subtracted from a sum."""
    space = record.of(site, "Adopt")[0][0].space
    sent = [reply.candidates for name in record.names for _, reply in record.of(name, "Fetch")]
    around = {
        key: Around(point, space, span, rows, key - (record.names.index(site) << 40))
        for each in sent
        for key, point in zip(each.keys.tolist(), each.points, strict=True)
    }
    replies = [reply for name, _, reply in record.exchanges if name == site]
    if all(each.scale == 1 for each in space.columns):  # many a row then lies on a step's end by chance
        replies = [reply for _, reply in record.of(site, "SumNearer")]
    numbers = np.concatenate([[0], *map(_numbers, replies)])
    # Whole numbers repeat their distances, so one that leads to a known row says nothing of another.
    explained = np.concatenate([[0], *(each.real[sorted(known)] for each in around.values())])
    numbers = numbers[~_among(numbers, explained)]
    cuts, found = _cuts(record, site), set()
    for key, each in around.items():
        # Any number might be a distance. Those that are no real row's solve for no real row.
        for distance in np.unique(each.real[_among(each.real, numbers)]):
            found |= each.solved(distance, distance)
        intervals = _intervals(each, *cuts[key])
        for ends in set(intervals.values()):
            found |= each.solved(*ends) & {row for row in intervals if intervals[row] == ends}
    for key, radius, total in _sums(record, site):
        found |= _from_sum(around[key], _intervals(around[key], *cuts[key]), radius, total, known)
    return found


def _among(numbers, others):
    others = np.sort(np.append(others, np.inf))
    after = np.searchsorted(others, numbers * (1 - _ROUNDING)).clip(max=len(others) - 1)
    return np.isclose(others[after], numbers, rtol=_ROUNDING, atol=0)


def _numbers(value):
    """Every float in a message."""
    if isinstance(value, np.ndarray | float):
        return np.ravel(value) if np.asarray(value).dtype == float else np.empty(0)
    parts = (
        vars(value).values() if hasattr(value, "model_dump") else value if isinstance(value, tuple) else ()
    )
    return np.concatenate([np.empty(0), *map(_numbers, parts)])


def _cuts(record, site):
    """For each candidate: the steps that the site told, and the radii at which it counted."""
    cuts, finalists = defaultdict(lambda: ([], [])), []
    for name, request, reply in record.exchanges:
        kind = type(request).__name__ if name == site else None
        if kind == "Measure":
            keys = np.repeat(request.candidates.keys, reply.counts).tolist()
            for key, low, high in zip(keys, *reply.ends(), strict=True):
                cuts[key][0].append((low, high))
        elif kind == "StartWeighing":
            finalists = request.candidates.keys.tolist()
        elif kind in ("CountNearer", "SumNearer"):
            for key, radii in zip(finalists, request.radii.tolist(), strict=True):
                cuts[key][1].extend(radii)
    return cuts


def _intervals(around, steps, radii):
    """The narrowest interval that each of the reported rows is known to lie in."""
    nearest = np.argsort(around.real, kind="stable")
    nearest = nearest[nearest != around.own]
    intervals, radii = {}, np.array([0, *radii, np.inf])
    for row, (low, high) in zip(nearest.tolist(), steps, strict=False):
        distance = around.real[row]
        assert low * (1 - _ROUNDING) <= distance <= high * (1 + _ROUNDING)
        intervals[row] = max(low, radii[radii <= distance].max()), min(high, radii[radii > distance].min())
    return intervals


def _sums(record, site):
    batches = zip(record.of(site, "StartWeighing"), record.of(site, "SumNearer"), strict=True)
    for (start, _), (request, reply) in batches:
        for key, radius, total in zip(
            start.candidates.keys.tolist(), request.radii[:, 0], reply.sums, strict=True
        ):
            if total:
                yield key, radius, total


def _from_sum(around, intervals, radius, total, known):
    """Its rows, unless so many choices of distances fit the intervals that several must give this sum."""
    secret = {row: ends for row, ends in intervals.items() if around.real[row] < radius and row not in known}
    sharing = defaultdict(int)
    for ends in secret.values():
        sharing[ends] += 1
    choices = sum(
        math.log2(math.comb(int(around.distances(*ends)) + count - 1, count))
        for ends, count in sharing.items()
    )
    width = sum(high - low for low, high in secret.values())
    digits = 2.0**-32 * total
    return set(secret) if len(secret) < 3 or choices < math.log2(max(width / digits, 1)) + 2 else set()
