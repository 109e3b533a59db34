"""Times a function or a command, and shows the result beside a peer's."""

import json
import os
import resource
import subprocess
import sys
import time
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

HEADING = "Work | Seconds | CPU | MB | Peer | Ratio\n---|--:|--:|--:|---|--:"

_MOST_RUNS = 5
_ENOUGH_SECONDS = 3
# A process starts with its parent's peak memory, so a small one stands between.
_RUNNER = """
import resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
cost = time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, done.stdout
import json
print(json.dumps(cost))
sys.exit(done.returncode)
"""


class Cost(NamedTuple):
    seconds: float
    cpu: float | None = None
    megabytes: float | None = None
    result: Any = None


class Line(NamedTuple):
    work: str
    cost: Cost
    peer: str = ""
    peer_seconds: float | None = None

    @property
    def ratio(self):
        return self.peer_seconds and self.peer_seconds / self.cost.seconds

    def __str__(self):
        return " | ".join(map(shown, [self.work, *self.cost[:3], self.peer, self.ratio]))


def shown(cell):
    if isinstance(cell, float):
        return f"{cell:,.0f}" if cell >= 10 else f"{cell:.2g}"
    return cell or ""


def called(work):
    start, cpu = time.perf_counter(), time.process_time()
    result = work()
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    return Cost(seconds, cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, result)


def python(*arguments, **environment):
    command = [sys.executable, "-c", _RUNNER, sys.executable, *map(str, arguments)]
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its bytecode
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Cost(*json.loads(done.stdout))


def shell(*commands):
    """Run farflung with each list of arguments in turn."""
    seconds, cpu, megabytes, output = zip(
        *(python("-m", "farflung", *each) for each in commands), strict=True
    )
    return Cost(sum(seconds), sum(cpu), max(megabytes), output[-1])


def median(run, *arguments):
    """The median run of `run(*arguments)`, after one that loads libraries and kernels."""
    run(*arguments)
    costs = []
    while len(costs) < _MOST_RUNS and (sum(each.seconds for each in costs) < _ENOUGH_SECONDS):
        costs.append(run(*arguments)._replace(result=None))
    return sorted(costs, key=lambda each: each.seconds)[len(costs) // 2]


@contextmanager
def cluster_of(folder, parts):
    """A `site serve` process on loopback for each part, free to use all cores and to send all its rows."""
    from farflung.admin.local_cluster import start_site
    from tests.daemons import start_cluster

    files = [folder / f"site{number}.npy" for number in range(len(parts))]
    for file, part in zip(files, parts, strict=True):
        np.save(file, part)
    with start_cluster(folder / "cluster", files, timeout=300, start=False) as cluster:
        for name in cluster.names:
            cluster.processes[name] = start_site(
                cluster.site_file(name), os.cpu_count(), log=subprocess.DEVNULL
            )
        cluster.wait_until_ready()
        yield cluster
