"""What reading costs, beside Arrow's bare reader, and whether the public tables are read right.

    python -m benchmarks.reading [DIR]

Each timing is a fresh process. DIR holds the public tables, in the folders named in `SHAPES`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from protocol.messages.columns import TableOptions
from site_node.tables.read import read_table

SHAPES = {
    "heart/cleveland.data": (303, 14),
    "heart/hungarian.data": (294, 14),
    "heart/switzerland.data": (123, 14),
    "heart/va.data": (200, 14),
    "beijing/*.csv.gz": (35_064, 18),
    "messy/AirQualityUCI.*": (9_357, 15),
    "messy/horse-colic.csv": (300, 28),
    "messy/winequality-red.csv": (1_599, 12),
    "paper/kdd99-corrected.csv.gz": (311_029, 42),
    "paper/mammography.csv": (11_183, 7),
    "paper/sat.trn": (4_435, 37),
    "paper/sat.tst": (2_000, 37),
    "poker/*training*": (25_010, 11),
    "poker/*100k*": (100_000, 11),
}
READERS = {
    "pyarrow": "from pyarrow import csv; csv.read_csv(path)",
    "read_table": "from site_node.tables.read import read_table; read_table(path, TableOptions())",
    "read_chunks": "from site_node.tables.read import read_chunks\n"
    "for _ in read_chunks(path, TableOptions()): pass",
}
_TIMER = """
import sys, time, numpy
from protocol.messages.columns import TableOptions
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
path, start = sys.argv[1], (time.perf_counter(), time.process_time(), peak())
{}
print([time.perf_counter() - start[0], time.process_time() - start[1], peak() - start[2]])
"""


def cost(reader, path):
    """Seconds, CPU seconds and added peak MB, imports included. The quickest of three."""
    command = [sys.executable, "-c", _TIMER.format(READERS[reader]), str(path)]
    return min(json.loads(subprocess.check_output(command)) for _ in range(3))


def time_reading(folder):
    import polars

    for rows in (1_000, 100_000, 1_000_000, 3_000_000):
        frame = polars.DataFrame(np.random.default_rng(0).normal(size=(rows, 10)).round(6))
        frame.write_csv(folder / "t.csv")
        for reader in READERS:
            seconds, cpu, peak = cost(reader, folder / "t.csv")
            print(f"{rows:>9,} x 10  {reader:<12}{seconds:6.2f} s {cpu:6.2f} CPU s {peak:6.0f} MB")


def check_public_tables(folder):
    options = TableOptions(missing=("-200",))
    for pattern, shape in SHAPES.items():
        tables = [read_table(path, options) for path in folder.glob(pattern)]
        assert tables and all((len(table), len(table.names)) == shape for table in tables), pattern
        print(f"{pattern}: {len(tables)} of {shape[0]:,} x {shape[1]}, text in {list(tables[0].texts)}")
    text, sheet = (read_table(folder / f"messy/AirQualityUCI.{form}", options) for form in ("csv", "xlsx"))
    assert text.names == sheet.names and np.array_equal(np.isnan(text.numbers), np.isnan(sheet.numbers))
    print(f"AirQualityUCI: CSV and Excel differ by at most {np.nanmax(abs(text.numbers - sheet.numbers)):g}")


if __name__ == "__main__":
    if sys.argv[1:]:
        check_public_tables(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as scratch:
        time_reading(Path(scratch))
