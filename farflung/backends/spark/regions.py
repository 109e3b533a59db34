"""Regroups all sites' points by region of space. Most rows then have their nearest neighbours at hand."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from anomaly_math.runtime.kernel import Floats, Ints
from coordinator.sites import Job
from farflung.backends.spark.site_tasks import SiteTasks, job_of
from protocol import codec
from protocol.messages.base import ReplyT, Request
from protocol.messages.columns import FeatureSpace
from site_node.jobs.dispatch import SiteJob
from site_node.tables.table import Table

REGION_CELLS = 1 << 23  # about 100 MB with its index
_FEWEST_ROWS = 100
_SAMPLE_A_REGION = 1_000
_SAMPLE_CELLS = 1 << 22


class KeyedPoints(NamedTuple):
    keys: Ints
    points: Floats

    def take(self, which: Any) -> "KeyedPoints":
        return KeyedPoints(self.keys[which], self.points[which])

    @classmethod
    def of(cls, blocks: Iterable["KeyedPoints"], width: int) -> "KeyedPoints":
        """With ascending keys, in whatever order a shuffle delivers the blocks."""
        blocks = sorted(blocks, key=lambda block: block.keys[:1].tolist())
        empty = cls(np.empty(0, np.int64), np.empty((0, width)))
        return cls(*(np.concatenate(arrays) for arrays in zip(empty, *blocks, strict=True)))


class _Cut(NamedTuple):
    """Rows go left up to this value and key. The key lets a cut divide rows that are all alike."""

    column: int
    value: float
    key: int
    left: "_Cut | int"
    right: "_Cut | int"


class SparkJob(Job):
    one_owner = True

    def recorded(self, requests: Mapping[str, Request[ReplyT]], replies: Iterable[Any]) -> dict[str, ReplyT]:
        named = dict(zip(requests, replies, strict=True))
        for name, reply in named.items():
            requests[name].check(reply)
            self.traffic[name].record(reply, len(codec.encode(reply)), len(codec.encode(requests[name])))
        return named


class RegionJob(SparkJob):
    """`blocks` is an RDD of `KeyedPoints`, whose runs of keys do not overlap. A request moves them."""

    def __init__(self, blocks: Any, rows: int, space: FeatureSpace, cached: list[Any]) -> None:
        super().__init__()
        self.blocks, self.rows, self.space, self.cached = blocks, rows, space, cached
        to_fit = -(-rows * (len(space.columns) + 3) // REGION_CELLS)
        count = max(to_fit, min(blocks.context.defaultParallelism, rows // _FEWEST_ROWS))
        self.names = [f"region {number + 1}" for number in range(count)]

    def ask(self, requests: Mapping[str, Request[ReplyT]]) -> dict[str, ReplyT]:
        replies = self._tasks.ask({self.names.index(name): request for name, request in requests.items()})
        return self.recorded(requests, replies.values())

    @cached_property
    def _tasks(self) -> SiteTasks:
        count, width = len(self.names), len(self.space.columns)
        share = min(_SAMPLE_A_REGION * count, _SAMPLE_CELLS // width) / self.rows
        sample = KeyedPoints.of(
            self.blocks.map(partial(_sample, share)).collect() if count > 1 else [], width
        )
        regions = self.blocks.flatMap(partial(_divided, _cuts(sample, range(count)))).partitionBy(count)
        jobs = regions.mapPartitionsWithIndex(partial(_region, self.space), preservesPartitioning=True)
        return SiteTasks(jobs, self.cached)


def _sample(share: float, block: KeyedPoints) -> KeyedPoints:
    return block.take(np.random.default_rng(block.keys[0]).random(len(block.keys)) < share)


def _cuts(sample: KeyedPoints, regions: range) -> _Cut | int:
    """A k-d tree whose leaves hold equal shares of the sample."""
    if len(regions) == 1 or len(sample.keys) < 2:
        return regions[0]
    column = int(np.abs(sample.points - sample.points.mean(axis=0)).mean(axis=0).argmax())
    order, half = np.lexsort((sample.keys, sample.points[:, column])), len(regions) // 2
    left, right = (sample.take(side) for side in np.split(order, [max(len(order) * half // len(regions), 1)]))
    sides = _cuts(left, regions[:half]), _cuts(right, regions[half:])
    return _Cut(column, left.points[-1, column], left.keys[-1], *sides)


def _divided(cut: _Cut | int, block: KeyedPoints) -> Iterator[tuple[int, KeyedPoints]]:
    if isinstance(cut, int):
        yield cut, block
    elif len(block.keys):
        values = block.points[:, cut.column]
        left = (values < cut.value) | ((values == cut.value) & (block.keys <= cut.key))
        yield from _divided(cut.left, block.take(left))
        yield from _divided(cut.right, block.take(~left))


def _region(space: FeatureSpace, number: int, blocks: Iterable[Any]) -> Iterator[tuple[int, SiteJob]]:
    job = job_of(Table("region", (), (), np.empty((0, 0))), space)
    job.hold(**KeyedPoints.of((block for _, block in blocks), len(space.columns))._asdict())
    job.index()
    yield number, job
