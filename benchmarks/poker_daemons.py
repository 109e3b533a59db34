"""`top` on a million Poker hands over six daemons, as users run it: `site serve` for each, and a shell.

python -m benchmarks.poker_daemons [ROWS]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks import peers, tables
from benchmarks.cases import Line
from farflung.admin.local_cluster import start_site
from tests.daemons import start_cluster


def processor_seconds(cluster):
    sites = sum(sum(psutil.Process(each.pid).cpu_times()[:2]) for each in cluster.processes.values())
    return sites + sum(os.times()[2:4])


def poker_daemons(rows=1_000_000):
    """The first job at fresh daemons, so every row that leaves is charged. Each may use all cores."""
    table = tables.poker(rows)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"site{number}.npy") for number in range(6)]
        for file, part in zip(files, tables.split(table, 6), strict=True):
            np.save(file, part)
        with start_cluster(Path(folder, "cluster"), files, timeout=300, start=False) as cluster:
            for name in cluster.names:
                cluster.processes[name] = start_site(
                    cluster.site_file(name), os.cpu_count(), log=subprocess.DEVNULL
                )
            cluster.wait_until_ready()
            command = [
                sys.executable,
                "-m",
                "farflung",
                "top",
                "--cluster",
                cluster.path,
                "--scale",
                "none",
                "--json",
            ]
            used, start = processor_seconds(cluster), time.perf_counter()
            result = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
            seconds, used = time.perf_counter() - start, processor_seconds(cluster) - used
    notes = f"{result['rows_disclosed']:,} rows charged, {result['rounds']} rounds, {used:.1f} CPU-s"
    work = f"`top`, Poker {rows:,} x 10, six daemons, from the shell"
    return Line(work, seconds, "cKDTree", peers.kd_tree_seconds(table, 50), notes=notes)


if __name__ == "__main__":
    print(poker_daemons(*map(int, sys.argv[1:])))
