"""Upper bounds on the weights of one site's rows, refined only as far as the search needs.

A few rows are *tracked*: they have a neighbour list, which each batch of candidates tightens. Every other
row ranks under the *floor*, which mostly the screen has shown. When too few tracked rows are above the
floor to make an offer, the floor is lowered and more rows are tracked. Equal rows share a search.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from anomaly_math.neighbours.blocks import Blocks, build_blocks
from anomaly_math.neighbours.equal_rows import equal_rows
from anomaly_math.neighbours.lists import new_lists, tighten
from anomaly_math.neighbours.ranking import NO_CUTOFF, Cutoff, best
from anomaly_math.neighbours.screen import new_goal, screen
from anomaly_math.runtime.kernel import Floats, Ints

_LOOK_AHEAD = 128  # lowering the floor costs a pass over all rows, so later passes prepare many offers
_LOOK_AHEAD_CELLS = 1 << 24  # of their lists
_STEP = 0.5  # of the way from the lower bound up to the last floor
_SPARE = 0.9  # of the floor; the search for a lighter row's neighbours is cut short
_LOWEST_AIM = 0.88  # of the floor; a row that is screened down to the lower bound needs no further pass
_STAGE_GROWTH = 6
_SMALLEST_BATCH = 256
_LIST_CELLS = 1 << 21  # neighbour lists that are computed at once


class _Tracked(NamedTuple):
    """Rows with their bounds. `slots` says where their lists are, so that dropping rows moves no list."""

    positions: Ints
    keys: Ints
    weights: Floats
    slots: Ints

    def take(self, which: Any) -> "_Tracked":
        return _Tracked(*(each[which] for each in self))

    def passing(self, cutoff: Cutoff) -> "_Tracked":
        return self.take(np.flatnonzero(cutoff.passed_by(self.weights, self.keys)))


class Bounds:
    """Rows go by their position in `blocks`. With `own_rows` off, only candidates bound a row."""

    def __init__(self, blocks: Blocks, keys: Ints, k: int, weight: str, own_rows: bool) -> None:
        self.blocks, self.keys, self.k, self.weight = blocks, keys, k, weight
        self.own_rows = own_rows
        self.pairs = 0
        # -inf: tracked, sent or retired
        self._untracked = np.full(len(keys), np.inf if own_rows else -np.inf)
        self._floor = Cutoff(np.inf, -1) if own_rows else NO_CUTOFF
        self._lower_bound = NO_CUTOFF
        self._taper = 1 / blocks.points.shape[1]
        self._seen: list[Floats] = []
        self._tracked, self._lists = self._unbounded(np.arange(0 if own_rows else len(keys)))
        if own_rows:  # a site that is alone never meets a candidate, and needs only each list's end
            self._lists = self._lists[:, -1:]

    def __getstate__(self) -> dict[str, Any]:
        """Spark stores the bounds each round, and the rows only once."""
        return {**vars(self), "blocks": None, "keys": None}

    def learn(self, candidates: Floats, lower_bound: Cutoff) -> None:
        """Tighten the tracked rows by points that they have not met, and retire those under the bound."""
        self._lower_bound = lower_bound
        self._tracked = self._tracked.passing(lower_bound)
        if len(candidates):
            if self._lists.shape[1] < self.k:
                self._tracked, self._lists = self._unbounded(self._tracked.positions)
                self._tracked = self._tightened(self._tracked, self._lists, self.blocks, lower_bound.weight)
            if self._floor.above(lower_bound):
                self._seen.append(candidates)
            source = build_blocks(candidates, self.blocks.metric)
            tightened = self._tightened(self._tracked, self._lists, source, lower_bound.weight)
            self._tracked = tightened.passing(lower_bound)

    def offer(self, count: int, seed: int) -> tuple[Ints, Floats]:
        """The keys and bounds of the `count` best active rows."""
        while self._floor.above(self._lower_bound) and len(self._tracked.passing(self._floor).keys) < count:
            ahead = min(count * _LOOK_AHEAD, _LOOK_AHEAD_CELLS // self._lists.shape[1])
            self._track_more(max(count, ahead) if self._floor.weight < np.inf else count)
        chosen = best(self._tracked.weights, self._tracked.keys, count, seed)
        return self._tracked.keys[chosen], self._tracked.weights[chosen]

    def active(self) -> int:
        """Rows that could still be outliers, as far as is known."""
        unsettled = self._floor.above(self._lower_bound)
        untracked = np.count_nonzero(self._untracked >= self._lower_bound.weight) if unsettled else 0
        return len(self._tracked.keys) + int(untracked)

    def send(self, keys: Ints) -> tuple[Floats, Floats]:
        """Give up tracked rows as candidates. Returns their points and k-th distances."""
        leaving = np.isin(self._tracked.keys, keys)
        sent, self._tracked = self._tracked.take(leaving), self._tracked.take(np.flatnonzero(~leaving))
        sent = sent.take(np.argsort(sent.keys)[np.argsort(np.argsort(keys))])
        return self.blocks.points[self.blocks.order[sent.positions]], self._lists[sent.slots, -1]

    def _unbounded(self, positions: Ints) -> tuple[_Tracked, Floats]:
        count, keys = len(positions), self.keys[self.blocks.order[positions]]
        return _Tracked(positions, keys, np.full(count, np.inf), np.arange(count)), new_lists(count, self.k)

    def _tightened(self, tracked: _Tracked, lists: Floats, source: Blocks, floor: float) -> _Tracked:
        if not len(source.order):
            return tracked
        rows = self.blocks.order[tracked.positions]
        weights, pairs = tighten(
            source,
            self.blocks.points.take(rows, axis=0),
            lists,
            slots=tracked.slots,
            skip=rows if source is self.blocks else None,
            weight=self.weight,
            floor=floor,
        )
        self.pairs += pairs
        return tracked._replace(weights=weights)

    def _track_more(self, count: int) -> None:
        """Lower the floor by a step, but not past the `count` best untracked rows."""
        self._floor = self._next_floor()
        seen = build_blocks(np.concatenate([self.blocks.points[:0], *self._seen]), self.blocks.metric)
        found = [(self._tracked.take(slice(0)), self._lists)]
        for positions, slots in self._unscreened(count, seen):
            batch, lists = self._searched(positions, slots, seen)
            if len(batch.keys) > 4 * count:
                batch = batch.take(best(batch.weights, batch.keys, 4 * count))
            found.append((batch, np.ascontiguousarray(lists[:, -self._lists.shape[1] :])))
            if sum(len(each.keys) for each, _ in found) >= count:
                tracked, lists = _joined(found)
                kept = tracked.take(best(tracked.weights, tracked.keys, 4 * count))  # spares save work later
                last = Cutoff(kept.weights[count - 1], int(kept.keys[count - 1]) + 1)
                self._floor, found = last if last.above(self._floor) else self._floor, [(kept, lists)]
        tracked, self._lists = _joined([(self._tracked, self._lists), *found])
        self._tracked = tracked.take(np.argsort(tracked.positions))  # rows in tree order share the cache
        self._untracked[tracked.positions] = -np.inf

    def _searched(self, positions: Ints, slots: Ints, seen: Blocks) -> tuple[_Tracked, Floats]:
        """Those of the rows that are worth tracking. Rows in one slot are equal, and stand together."""
        first = np.diff(slots, prepend=-1) > 0
        (distinct, lists), slots = self._unbounded(positions[first]), np.cumsum(first) - 1
        weights, least = np.empty(len(lists)), max(self._lower_bound.weight, _SPARE * self._floor.weight)
        for source in (self.blocks, seen):
            distinct = self._tightened(distinct, lists, source, least)
            weights[distinct.slots] = distinct.weights
            self._learn_taper(lists)
            distinct = distinct.take(distinct.weights >= least)
        self._untracked[positions] = weights = weights[slots]
        batch = _Tracked(positions, self.keys[self.blocks.order[positions]], weights, slots)
        return batch.take(weights >= least).passing(self._lower_bound), lists

    def _next_floor(self) -> Cutoff:
        """Rows near the lower bound can wait: by their turn, candidates often let the screen clear them."""
        floor, lowest = self._floor.weight, self._lower_bound.weight
        if 0 < lowest * 1.03 < floor < np.inf:
            return Cutoff(lowest + _STEP * (min(floor, 1.5 * lowest) - lowest), -1)
        return self._lower_bound

    def _unscreened(self, count: int, seen: Blocks) -> Iterator[tuple[Ints, Ints]]:
        """Batches of untracked rows that the screen cannot put under the floor, which rises between them."""
        size = min(max(2 * count, _SMALLEST_BATCH), _LIST_CELLS // self.k)
        waiting = np.flatnonzero(self._untracked >= self._floor.weight)
        for stage in _likely_first(waiting, self.blocks.sparseness, count):
            screened_at = self._floor.weight
            stage = self._screen(stage, seen)
            for batch, slots in equal_rows(self.blocks, stage, size):
                if self._floor.weight != screened_at:
                    self._screen(batch, seen)
                left = self._untracked[batch] >= self._floor.weight
                yield batch[left], slots[left]

    def _screen(self, positions: Ints, seen: Blocks) -> Ints:
        floor, lowest = self._floor.weight, self._lower_bound.weight
        aim = max(lowest / floor, _LOWEST_AIM) if 0 < lowest < floor < np.inf and self.weight != "kth" else 1
        goal = new_goal(self.k, self.weight, floor, self._taper, aim)
        left, pairs = screen(self.blocks, seen, positions, self._untracked, goal)
        self.pairs += pairs
        return left

    def _learn_taper(self, lists: Floats) -> None:
        means = lists[:256].mean(axis=1)
        usable = (means > 0) & (means < np.inf)
        if usable.sum() >= 8:
            tapers = np.sort(lists[:256, -1][usable] / means[usable] - 1)
            self._taper = float(tapers[len(tapers) // 2])


def _joined(parts: list[tuple[_Tracked, Floats]]) -> tuple[_Tracked, Floats]:
    tracked = _Tracked(*map(np.concatenate, zip(*(each for each, _ in parts), strict=True)))
    lists = np.concatenate([lists[each.slots] for each, lists in parts])
    return tracked._replace(slots=np.arange(len(lists))), lists


def _likely_first(positions: Ints, sparseness: Floats, count: int) -> list[Ints]:
    """Stages that grow geometrically from about `count` rows, each in tree order."""
    sizes = [2 * count]
    while sizes[-1] * _STAGE_GROWTH * 2 < len(positions):
        sizes.append(sizes[-1] * _STAGE_GROWTH)
    stages = []
    for size in reversed(sizes):
        if size < len(positions):
            likely = np.zeros(len(positions), bool)
            likely[np.argpartition(sparseness[positions], -size)[-size:]] = True
            stages.append(positions[~likely])
            positions = positions[likely]
    return [positions, *reversed(stages)]
