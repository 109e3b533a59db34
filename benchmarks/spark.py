"""`top` on Poker hands through a standalone Spark cluster on loopback, beside cKDTree, with peak memory.

python -m benchmarks.spark [ROWS]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.timing import HEADING, Cost, Line

MB = 1 << 20
K = 50


def drive(url, table, warm_up):
    """Runs in a process of its own, so that its memory is the driver's alone."""
    from pyspark.sql import SparkSession

    import farflung
    from farflung.backends.spark.session import settings

    def show(line):
        print(f"{time.perf_counter() - started:6.1f} s  {line}", file=sys.stderr)

    start = time.perf_counter()
    memory = {"spark.executor.memory": "2g", "spark.driver.memory": "512m"}
    waiting = {"spark.cores.max": "2", "spark.scheduler.minRegisteredResourcesRatio": "1"}
    with SparkSession.builder.master(url).config(map=settings(url) | memory | waiting).getOrCreate():
        farflung.top(warm_up, k=K, scale="none", spark=url)
        started = time.perf_counter()
        result = farflung.top(table, k=K, scale="none", spark=url, progress=show)
        seconds = time.perf_counter() - started
    print(json.dumps({"start_up": started - start, "seconds": seconds, **result.as_dict()}))


def resident(process):
    """Bytes in the process and its descendants, by "java" and "python"."""
    sizes = Counter()
    with suppress(psutil.NoSuchProcess):
        for each in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                sizes["java" if each.name() == "java" else "python"] += each.memory_info().rss
    return sizes


def measure(folder, table, warm_up):
    from tests.spark_support import LOOPBACK, kill_family, standalone

    peaks = Counter()
    with standalone(folder, memory="2g") as (url, workers), (folder / "result").open("w") as output:
        script = "import sys; from benchmarks.spark import drive; drive(*sys.argv[1:])"
        arguments = [sys.executable, "-c", script, url, table, warm_up]
        driver = subprocess.Popen(arguments, stdout=output, env=os.environ | LOOPBACK)
        try:
            while driver.poll() is None:
                peaks |= Counter(driver=resident(driver).total())
                for worker in workers:
                    peaks |= resident(worker)
                time.sleep(0.25)
        finally:
            kill_family(driver)
    if driver.returncode:
        raise RuntimeError("The driver failed.")
    return json.loads((folder / "result").read_text()), peaks


def poker_line(folder, rows=1_000_000):
    """The line's memory is the driver's, JVM and Python together. The workers' goes to standard error."""
    import farflung
    from benchmarks.peers import kd_tree_seconds
    from benchmarks.tables import count, poker, write_csv

    hands = poker(rows)
    table = write_csv(folder / "poker.csv", hands)
    result, peaks = measure(folder, table, write_csv(folder / "warm-up.csv", poker(2000, seed=1)))
    embedded = [(each.row, each.weight) for each in farflung.top(hands, k=K, scale="none").outliers]
    if [(each["row"], each["weight"]) for each in result["outliers"]] != embedded:
        raise RuntimeError("Spark's answer differs from the embedded one.")
    print(
        f"{result['rounds']} rounds; {result['start_up']:.0f} s of start-up aside; "
        f"a worker's JVMs peak at {peaks['java'] // MB:,} MB and its Python at {peaks['python'] // MB:,} MB",
        file=sys.stderr,
    )
    cost = Cost(result["seconds"], megabytes=peaks["driver"] / MB)
    return Line(f"`top`, Poker {count(rows)}, Spark", cost, "cKDTree", kd_tree_seconds(hands, K))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(HEADING, poker_line(Path(scratch), *map(int, sys.argv[1:])), sep="\n")
