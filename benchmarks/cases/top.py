"""`top` from Python and over daemons, beside a search of the pooled rows."""

import json
import statistics
import sys

import numpy as np
import psutil

import farflung
from benchmarks import peers, tables
from benchmarks.timing import Cost, Line, called, cluster_of, median, shell, shown

# (table, rows, columns, n, k, skewed sites)
SHAPES = [
    ("cover_like", 1_000_000, 10, 10, 50, False),
    ("cover_like", 1_000_000, 2, 10, 50, True),
    ("cover_like", 200_000, 10, 1000, 200, True),
    ("cover_like", 100_000, 50, 10, 5, False),
    ("cover_like", 100_000, 200, 1000, 50, False),
    ("heavy_tails", 100_000, 2, 1000, 5, False),
    ("heavy_tails", 1_000_000, 10, 10, 5, True),
    ("heavy_tails", 100_000, 50, 1000, 50, False),
    ("heavy_tails", 100_000, 200, 10, 200, True),
    ("flat", 100_000, 2, 10, 5, False),
    ("flat", 1_000_000, 2, 1000, 200, False),
    ("flat", 200_000, 10, 1000, 5, True),
    ("flat", 100_000, 50, 10, 50, False),
    ("flat", 100_000, 200, 10, 50, False),
    ("flat", 100_000, 200, 1000, 200, True),
    ("duplicates", 200_000, 2, 10, 200, False),
    ("duplicates", 500_000, 10, 10, 50, True),
    ("duplicates", 100_000, 50, 1000, 5, False),
]


def _searched(work, table, sources, n=10, k=50):
    cost = median(called, lambda: farflung.top(sources, n, k, scale="none"))
    return Line(work, cost, *peers.pooled_search(table, k))


def poker(_folder):
    table = tables.poker(1_000_000)
    return _searched("`top`, Poker 1M", table, table)


def tiny(_folder):
    table = tables.cover_like(1_000)
    return _searched("`top`, 1,000 rows", table, table)


def large_k(_folder, rows, n, k):
    table = np.random.default_rng(0).normal(size=(rows, 4))
    cost = median(called, lambda: farflung.top(table, n, k, scale="none"))
    return Line(f"`top`, n={n:,}, k={k:,}, {rows:,} rows", cost, "cKDTree", peers.kd_tree_seconds(table, k))


def shapes(_folder):
    """The line is the worst shape's. The others go to standard error."""
    lines = []
    for kind, rows, columns, n, k, skewed in SHAPES:
        table = getattr(tables, kind)(rows, columns)
        work = f"{kind.replace('_', ' ')} {rows:,} x {columns}, n={n}, k={k}{', skewed' * skewed}"
        line = _searched(work, table, tables.split(table, 6, skewed), n, k)
        lines.append(line._replace(cost=line.cost._replace(megabytes=None)))  # they share one process
        print(lines[-1], file=sys.stderr, flush=True)
    middle = shown(statistics.median(each.ratio for each in lines))
    worst = min(lines, key=lambda each: each.ratio)
    return worst._replace(work=f"`top`, worst of {len(lines)} shapes (median ratio {middle})")


def growth(_folder):
    def cost_of(rows):
        parts = tables.split(tables.cover_like(rows), 6)
        return median(called, lambda: farflung.top(parts))

    small, large = cost_of(1_000_000), cost_of(10_000_000)
    return Line("`top`, 10M rows", large, "10 x 1M", 10 * small.seconds)


def over_daemons(folder, name, kind):
    """The first job at fresh daemons, from the shell, so every row that leaves is charged."""
    table = getattr(tables, kind)(1_000_000)
    with cluster_of(folder, tables.split(table, 6)) as cluster:
        before = _processor_seconds(cluster)
        cost = shell(["top", "--cluster", cluster.path, "--scale", "none", "--json"])
        cpu = cost.cpu + _processor_seconds(cluster) - before
    if not (result := json.loads(cost.result))["exact"]:
        raise RuntimeError("The answer is not exact.")
    work = f"`top`, {name}, six daemons ({result['rows_disclosed']:,} rows charged)"
    return Line(work, Cost(cost.seconds, cpu), *peers.pooled_search(table, 50))


def _processor_seconds(cluster):
    return sum(sum(psutil.Process(each.pid).cpu_times()[:2]) for each in cluster.processes.values())
