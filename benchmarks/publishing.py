"""What publishing costs through the real command, beside reading the same CSV file.

    python -m benchmarks.publishing [ROWS...]

Each figure is of a fresh process, start-up included. The table has ten numbers, with and without an id.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

_READ = """
import sys
from protocol.messages.columns import TableOptions
from site_node.tables.read import read_table
read_table(sys.argv[1], TableOptions(id="row_id" if sys.argv[2] == "True" else None))
"""


def write_csv(path, rows, with_id):
    random = np.random.default_rng(0)
    columns = {"row_id": np.arange(rows)} if with_id else {}
    columns |= {f"x{place}": random.standard_t(5, rows).round(4) for place in range(10)}
    csv.write_csv(pa.table(columns), path)


def cost(*arguments):
    """Seconds, CPU seconds and the peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert not status, output.decode()
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(rows, with_id):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data, site = folder / "north.csv", folder / "north"
        cost(
            "-c", f"from benchmarks.publishing import write_csv; write_csv({str(data)!r}, {rows}, {with_id})"
        )
        cost("-m", "farflung", "cluster", "init", folder, data)
        reading = cost("-c", _READ, data, with_id)
        publishing = cost("-m", "farflung", "site", "export", site, "-o", folder / "north.release")
        return reading, publishing, (site / "ledger.state").stat().st_size / 1e6


def main(sizes):
    measure(1_000, True)  # compiles the kernels
    print("| Rows | Id | Reading, s (CPU) | Publishing, s (CPU) | Ratio (CPU) | Memory, MB | State, MB |")
    print("|---" * 7 + "|")
    for rows in sizes:
        for with_id in (True, False):
            (read, read_cpu, _), (took, cpu, memory), state = measure(rows, with_id)
            pairs = (read, read_cpu), (took, cpu), (took / read, cpu / read_cpu)
            times = " | ".join(f"{wall:.1f} ({used:.1f})" for wall, used in pairs)
            print(
                f"| {rows:,} | {'yes' if with_id else 'no'} | {times} | {memory:,.0f} | {state:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main([int(each) for each in sys.argv[1:]] or [1_000_000, 3_000_000, 10_000_000])
