"""The memory and time of reading a query's rows, beside those of the same rows as CSV.

    python -m benchmarks.queries [ROWS]

Each reading is a fresh process, and its memory is that whole process at its peak. The PostgreSQL and
MariaDB servers are those of the tests, on loopback.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from site_node.tables.formats.database import PASSWORD_VARIABLE
from tests.databases import PASSWORD, start_database

_NUMBERS = {
    "sqlite": "(WITH s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {0}) SELECT n FROM s)",
    "postgresql": "generate_series(1::bigint, {0}) AS s(n)",
    "mariadb": "(SELECT seq AS n FROM seq_1_to_{0}) AS s",
}
_PRIMES = (7919, 104_729, 1_299_709, 15_485_863, 32_452_843, 49_979_687, 67_867_967, 86_028_121)
_READER = """
import sys, time
start = time.perf_counter()
from protocol.messages.columns import TableOptions
from site_node.tables.formats.database import queried
from site_node.tables.read import read_table
table = read_table(queried(sys.argv[1], "SELECT * FROM readings"), TableOptions())
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
print([time.perf_counter() - start, time.process_time(), peak, len(table), float(table.numbers.sum())])
"""


def fill(database, rows):
    """Ten columns: an integer, a category, four decimals and four floats."""
    kinds = ["decimal(12, 3)"] * 4 + ["double precision"] * 4
    columns = ", ".join(f"x{place} {kind}" for place, kind in enumerate(kinds))
    values = ", ".join(f"(n * {prime} % 1000003) / 1000.0" for prime in _PRIMES)
    arm = "CASE WHEN n % 3 = 0 THEN 'drug' ELSE 'placebo' END"
    database.run(
        f"CREATE TABLE readings (visit integer, arm varchar(10), {columns})",
        f"INSERT INTO readings SELECT n % 12, {arm}, {values} FROM {_NUMBERS[database.kind].format(rows)}",
    )


def write_csv(path, rows):
    with open(path, "w") as file:
        file.write("visit,arm," + ",".join(f"x{place}" for place in range(len(_PRIMES))) + "\n")
        for n in range(1, rows + 1):
            values = ",".join(str(n * prime % 1_000_003 / 1000) for prime in _PRIMES)
            file.write(f"{n % 12},{'placebo' if n % 3 else 'drug'},{values}\n")


def cost(source):
    command, environment = [sys.executable, "-c", _READER, source], os.environ | {PASSWORD_VARIABLE: PASSWORD}
    return json.loads(subprocess.check_output(command, env=environment))


def main(rows):
    with tempfile.TemporaryDirectory() as folder:
        write_csv(Path(folder, "readings.csv"), rows)
        costs = {"CSV": cost(f"{folder}/readings.csv")}
    for kind in _NUMBERS:
        with start_database(kind) as database:
            fill(database, rows)
            costs[kind] = cost(database.url)
    for name, (seconds, cpu, peak, *content) in costs.items():
        assert content == costs["CSV"][3:], f"{name} holds other rows than the CSV file"
        ratio = peak / costs["CSV"][2]
        print(f"{name:<11}{seconds:6.1f} s {cpu:6.1f} CPU s {peak:5.0f} MB, {ratio:.2f} times CSV's memory")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
