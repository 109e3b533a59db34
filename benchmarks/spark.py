"""`top` on Poker hands through a standalone Spark cluster on loopback, beside cKDTree, with peak memory.

python -m benchmarks.spark [ROWS] [--format csv|parquet]
"""

import argparse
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

MB = 1 << 20
K = 50


def drive(url, table, warm_up):
    """Runs in a process of its own, so that its memory is the driver's alone."""
    from pyspark.sql import SparkSession

    import farflung
    from farflung.spark.session import settings

    start = time.perf_counter()
    memory = {"spark.executor.memory": "2g", "spark.driver.memory": "512m"}
    waiting = {"spark.cores.max": "2", "spark.scheduler.minRegisteredResourcesRatio": "1"}
    with SparkSession.builder.master(url).config(map=settings(url) | memory | waiting).getOrCreate():
        farflung.top(warm_up, k=K, scale="none", spark=url)
        started = time.perf_counter()
        result = farflung.top(table, k=K, scale="none", spark=url)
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
    return json.loads((folder / "result").read_text()), peaks


def write(path, rows):
    import pyarrow as pa
    from pyarrow import parquet

    from benchmarks.tables import write_csv

    if path.suffix == ".csv":
        return write_csv(path, rows)
    parquet.write_table(pa.table({f"x{at + 1}": column for at, column in enumerate(rows.T)}), path)
    return path


def main():
    import farflung
    from benchmarks.peers import kd_tree_seconds
    from benchmarks.tables import poker

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=1_000_000)
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    given = parser.parse_args()
    hands = poker(given.rows)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = write(folder / f"poker.{given.format}", hands)
        result, peaks = measure(folder, table, write(folder / "warm-up.csv", poker(2000, seed=1)))
    embedded = [(each.row, each.weight) for each in farflung.top(hands, k=K, scale="none").outliers]
    if [(each["row"], each["weight"]) for each in result["outliers"]] != embedded:
        raise SystemExit("Spark's answer differs from the embedded one.")
    peer, seconds = kd_tree_seconds(hands, K), result["seconds"]
    print(f"Poker {given.rows:,} x 10 from {given.format}, n=10, k={K}: the same answer as embedded")
    print(
        f"Spark      {seconds:.1f} s in {result['rounds']} rounds, after {result['start_up']:.0f} s of start-up"
    )
    print(
        f"cKDTree    {peer:.0f} s on two cores, estimated from a sample: {peer / seconds:.1f} times as long"
    )
    print(f"driver     {peaks['driver'] // MB:,} MB at peak, JVM and Python together")
    print(f"a worker   {peaks['java'] // MB:,} MB in its JVMs and {peaks['python'] // MB:,} MB in Python")


if __name__ == "__main__":
    main()
