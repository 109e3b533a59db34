"""Upper bounds on the weights of one site's rows, refined only as far as the search needs.

A few rows are *tracked*: they have a neighbour list, which each batch of candidates tightens. Every other
row ranks under the *floor*, which mostly the screen has shown. When too few tracked rows are above the
floor to make an offer, the floor is lowered and more rows are tracked.
"""

from collections.abc import Iterator

import numpy as np

from anomaly_math.blocks import Blocks, build_blocks
from anomaly_math.kernel import Floats, Ints
from anomaly_math.neighbours import new_lists, tighten
from anomaly_math.ranking import NO_CUTOFF, Cutoff, best
from anomaly_math.screen import new_goal, screen

_LOOK_AHEAD = 16  # lowering the floor costs a pass over all rows, so later passes prepare several offers
_STAGE_GROWTH = 6
_SMALLEST_BATCH = 256
_LIST_CELLS = 1 << 21  # neighbour lists that are computed at once


class Bounds:
    """Rows go by their position in `blocks`. With `own_rows` off, only candidates bound a row."""

    def __init__(self, blocks: Blocks, keys: Ints, k: int, weight: str, own_rows: bool) -> None:
        self.blocks, self.keys, self.k, self.weight = blocks, keys, k, weight
        self.own_rows = own_rows
        self.pairs = 0
        rows = len(keys)
        self._untracked = np.full(rows, np.inf if own_rows else -np.inf)  # -inf: tracked, sent or retired
        self._floor = Cutoff(np.inf, -1) if own_rows else NO_CUTOFF
        self._lower_bound = NO_CUTOFF
        self._taper = 1 / blocks.points.shape[1]
        self._seen: list[Floats] = []
        self._positions = np.arange(0 if own_rows else rows)
        self._weights = np.full(len(self._positions), np.inf)
        self._slots = np.arange(len(self._positions))
        self._lists = new_lists(len(self._positions), k)

    def learn(self, candidates: Floats, lower_bound: Cutoff) -> None:
        """Tighten the tracked rows by points that they have not met, and retire those under the bound."""
        self._lower_bound = lower_bound
        self._retire()
        if not len(candidates):
            return
        if self._floor.above(lower_bound):
            self._seen.append(candidates)
        self._weights = self._tighten(build_blocks(candidates), self._positions, self._lists, self._slots)
        self._retire()

    def offer(self, count: int, seed: int) -> tuple[Ints, Floats]:
        """The keys and bounds of the `count` best active rows."""
        above_floor = self._floor.passed_by(self._weights, self._keys(self._positions)).sum()
        if above_floor < count and self._floor.above(self._lower_bound):
            self._track_more(count * (_LOOK_AHEAD if self._floor.weight < np.inf else 1))
        keys = self._keys(self._positions)
        chosen = best(self._weights, keys, count, seed)
        return keys[chosen], self._weights[chosen]

    def active(self) -> int:
        """Rows that could still be outliers, as far as is known."""
        if not self._floor.above(self._lower_bound):
            return len(self._positions)
        return len(self._positions) + int((self._untracked >= self._lower_bound.weight).sum())

    def send(self, keys: Ints) -> tuple[Floats, Floats]:
        """Give up tracked rows as candidates. Returns their points and k-th distances."""
        tracked = self._keys(self._positions)
        leaving = np.flatnonzero(np.isin(tracked, keys))
        leaving = leaving[np.argsort(tracked[leaving])][np.argsort(np.argsort(keys))]
        points = self.blocks.points[self.blocks.order[self._positions[leaving]]]
        reaches = self._lists[self._slots[leaving], -1]
        self._keep(np.delete(np.arange(len(tracked)), leaving))
        return points, reaches

    def _keys(self, positions: Ints) -> Ints:
        return self.keys[self.blocks.order[positions]]

    def _keep(self, places: Ints) -> None:
        self._positions, self._weights = self._positions[places], self._weights[places]
        self._slots = self._slots[places]

    def _retire(self) -> None:
        self._keep(np.flatnonzero(self._lower_bound.passed_by(self._weights, self._keys(self._positions))))

    def _tighten(
        self, blocks: Blocks, positions: Ints, lists: Floats, slots: Ints | None = None, floor: float = -1.0
    ) -> Floats:
        rows = self.blocks.order[positions]
        weights, pairs = tighten(
            blocks,
            self.blocks.points[rows],
            lists,
            slots=slots,
            skip=rows if blocks is self.blocks else None,
            weight=self.weight,
            floor=max(floor, self._lower_bound.weight),
        )
        self.pairs += pairs
        return weights

    def _track_more(self, count: int) -> None:
        """Track at least the `count` best untracked rows, and put the floor just under them."""
        self._floor = self._lower_bound
        seen = build_blocks(np.concatenate([self.blocks.points[:0], *self._seen]))
        positions, weights, lists = np.empty(0, np.int64), np.empty(0), new_lists(0, self.k)
        for batch in self._unscreened(count, seen):
            batch_lists = new_lists(len(batch), self.k)
            for source in (self.blocks, seen):
                batch_weights = self._tighten(source, batch, batch_lists, floor=self._floor.weight)
                self._untracked[batch] = batch_weights
                self._learn_taper(batch_lists)
                passed = self._floor.passed_by(batch_weights, self._keys(batch))
                batch, batch_weights, batch_lists = batch[passed], batch_weights[passed], batch_lists[passed]
            positions, weights = np.append(positions, batch), np.append(weights, batch_weights)
            lists = np.concatenate([lists, batch_lists])
            if len(positions) >= count:
                kept = best(weights, self._keys(positions), 4 * count)  # spare ones save work later
                last = kept[count - 1]
                self._floor = Cutoff(weights[last], int(self._keys(positions)[last]) + 1)
                positions, weights, lists = positions[kept], weights[kept], lists[kept]
        self._untracked[positions] = -np.inf
        positions = np.append(self._positions, positions)
        order = np.argsort(positions)  # rows in tree order share the cache
        self._positions, self._weights = positions[order], np.append(self._weights, weights)[order]
        self._lists, self._slots = np.concatenate([self._lists[self._slots], lists]), order

    def _unscreened(self, count: int, seen: Blocks) -> Iterator[Ints]:
        """Batches of untracked rows that the screen cannot put under the floor, which rises between them."""
        size = min(max(2 * count, _SMALLEST_BATCH), _LIST_CELLS // self.k)
        waiting = np.flatnonzero(self._untracked >= self._floor.weight)
        for stage in _likely_first(waiting, self.blocks.sparseness, count):
            screened_at = self._floor.weight
            stage = self._screen(stage, seen)
            for start in range(0, len(stage), size):
                batch = stage[start : start + size]
                yield batch if self._floor.weight == screened_at else self._screen(batch, seen)

    def _screen(self, positions: Ints, seen: Blocks) -> Ints:
        goal = new_goal(self.k, self.weight, self._floor.weight, self._taper)
        left, pairs = screen(self.blocks, seen, positions, self._untracked, goal)
        self.pairs += pairs
        return left

    def _learn_taper(self, lists: Floats) -> None:
        means = lists[:256].mean(axis=1)
        usable = (means > 0) & (means < np.inf)
        if usable.sum() >= 8:
            tapers = np.sort(lists[:256, -1][usable] / means[usable] - 1)
            self._taper = float(tapers[len(tapers) // 2])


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
