"""What a site's memory and its page add to `score`, beside reading, scoring and explaining the same rows.

    python -m benchmarks.worklists [ROWS [ALERT_RATE]]

Each month brings ROWS new rows, so the memory grows by the flagged ones. Times are CPU seconds.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import farflung
from protocol.messages.columns import TableOptions
from site_node.scoring.scorer import Scorer
from site_node.tables.read import read_table
from site_node.worklists.writer import write_worklist

MONTHS = 3


def month(number, rows):
    table = pd.DataFrame(np.random.default_rng(number).normal(size=(rows, 10)).round(3)).add_prefix("x")
    days = np.datetime64(f"2026-{number + 1:02}-01") + np.arange(rows) % 28
    return table.assign(id=[f"P{number}-{row}" for row in range(rows)], day=days.astype(str))


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def explained(scorer, table):
    return sum(1 for _ in scorer.flagged(table, scorer.scores(table), "north"))


def main(rows=1_000_000, alert_rate=0.01):
    model = farflung.fit(month(0, 20_000), id="id", alert_rate=alert_rate)
    farflung.score(model, month(0, 2_000))  # loads the kernels
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number in range(1, MONTHS + 1):
            month(number, rows).to_csv(folder / "north.csv", index=False)
            table, reading = timed(read_table, folder / "north.csv", TableOptions(id="id"))
            flagged, scoring = timed(explained, Scorer(model.stored), table)
            _, listing = timed(write_worklist, table, model.stored, "north", folder, folder / "listed")
            size = (folder / "listed").stat().st_size / 1e6
            ratio = (reading + listing) / (reading + scoring)
            print(
                f"month {number}: {flagged:,} flagged; read {reading:.2f}, score {scoring:.2f}, "
                f"score and list {listing:.2f}: {ratio:.2f} times; {size:.1f} MB kept"
            )


if __name__ == "__main__":
    main(*(kind(text) for kind, text in zip((int, float), sys.argv[1:], strict=False)))
