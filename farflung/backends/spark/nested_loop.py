"""The nested loop as two MapReduce jobs (Remya and Mohan, section II.D), on blocks of rows.

The first measures each pair of hash buckets, and emits only each row's k nearest from that pair. The second
merges a row's lists into its weight.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from anomaly_math.neighbours.lists import merge_lists, new_lists, tighten_by_all_pairs, weigh
from anomaly_math.neighbours.ranking import Cutoff, best
from anomaly_math.runtime.kernel import Floats, Ints
from coordinator.sites import Job
from coordinator.top.standings import Standings
from farflung.backends.spark.regions import KeyedPoints, RegionJob
from protocol.errors import InputError
from protocol.limits import MAX_BATCH_CELLS, MAX_N
from protocol.messages.columns import FeatureSpace
from protocol.messages.top import Weight
from site_node.scoring.features import metric_of

MAX_BUCKETS = 1_000


class _Neighbours(NamedTuple):
    lists: Floats
    block: KeyedPoints | None  # only a bucket's pair with itself passes the rows on


class _Weighed(NamedTuple):
    keys: Ints
    points: Floats
    weights: Floats


def nested_loop(buckets: int | None) -> Callable[[Job, Standings], bool]:
    if buckets is not None and not (isinstance(buckets, int) and 1 <= buckets <= MAX_BUCKETS):
        raise InputError(f"buckets must be a whole number from 1 to {MAX_BUCKETS:,}, not {buckets!r}.")
    return partial(_search, buckets)


def _search(buckets: int | None, job: Job, standings: Standings) -> bool:
    assert isinstance(job, RegionJob)
    plan, width, cores = standings.plan, len(job.space.columns), job.blocks.context.defaultParallelism
    to_fit = -(-job.rows * max(plan.k, width) // MAX_BATCH_CELLS)
    buckets = buckets or min(max(to_fit, math.isqrt(cores - 1) + 1), MAX_BUCKETS)
    # The reducers' load stays even, and a small table does not pay for a task a pair.
    tasks = min(buckets**2, max(cores, buckets * to_fit))
    pairs = job.blocks.flatMap(partial(_to_pairs, buckets)).groupByKey(tasks)
    lists = pairs.flatMap(partial(_measure, buckets, plan.k, job.space))
    weighed = lists.reduceByKey(_merged, min(buckets, tasks)).values()
    leaders = partial(_leaders, int(plan.n or MAX_N + 1), standings.lower_bound)
    found = weighed.map(partial(_weighed, plan.weight)).map(leaders)
    standings.add(*found.treeReduce(lambda one, other: leaders(one, other)))
    standings.end_round(job.rows, len(standings.keys))
    return True


def _to_pairs(buckets: int, block: KeyedPoints) -> Iterator[tuple[int, tuple[int, KeyedPoints]]]:
    """The paper's key is source bucket * buckets + target bucket. Keys count rows, so they hash evenly."""
    hashes = block.keys % buckets
    for own in np.unique(hashes).tolist():
        rows = own, block.take(hashes == own)
        for pair in {pair for other in range(buckets) for pair in ((own, other), (other, own))}:
            yield pair[0] * buckets + pair[1], rows


def _measure(
    buckets: int, k: int, space: FeatureSpace, pair: tuple[int, Iterable[tuple[int, KeyedPoints]]]
) -> Iterator[tuple[int, _Neighbours]]:
    (source, target), blocks = divmod(pair[0], buckets), list(pair[1])
    sources, targets = (
        KeyedPoints.of((block for bucket, block in blocks if bucket == side), len(space.columns))
        for side in (source, target)
    )
    if count := len(sources.keys):
        lists, themselves = new_lists(count, k), np.arange(count) if source == target else np.full(count, -1)
        tighten_by_all_pairs(targets.points, metric_of(space), sources.points, lists, skip=themselves)
        yield source, _Neighbours(lists, sources if source == target else None)


def _merged(one: _Neighbours, other: _Neighbours) -> _Neighbours:
    rows, k = other.lists.shape
    return _Neighbours(
        merge_lists(one.lists, np.full(rows, k), other.lists.ravel()), one.block or other.block
    )


def _weighed(weight: Weight, neighbours: _Neighbours) -> _Weighed:
    assert neighbours.block is not None
    return _Weighed(*neighbours.block, weigh(neighbours.lists, weight))


def _leaders(count: int, threshold: Cutoff, *parts: _Weighed) -> _Weighed:
    keys, points, weights = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    kept = best(weights, keys, count)
    kept = kept[threshold.passed_by(weights[kept], keys[kept])]
    return _Weighed(keys[kept], points[kept], weights[kept])
