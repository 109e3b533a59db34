"""Checks private daemons on loopback: the alert rate, a thousand fits, and real tables with no preparation.

    python -m benchmarks.daemons alerts
    python -m benchmarks.daemons fits
    python -m benchmarks.daemons tables DATA

DATA holds heart/ (UCI Heart Disease), beijing/ (UCI Beijing Air Quality) and paper/kdd99-corrected.csv.gz.
"""

import gzip
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

import farflung
from farflung.admin.publishing import renew
from site_node.settings import read_site
from tests.daemons import start_cluster

KINDS = {
    "normal": lambda random, rows: random.normal(size=(rows, 5)) @ np.tri(5),
    "heavy tails": lambda random, rows: random.standard_t(3, (rows, 5)),
    "skewed": lambda random, rows: random.lognormal(size=(rows, 8)),
    "three groups": lambda random, rows: (
        random.normal(size=(rows, 4)) + 6 * random.integers(3, size=(rows, 1))
    ),
}


@contextmanager
def daemons(files_in):
    with tempfile.TemporaryDirectory() as folder:
        files = files_in(Path(folder))
        with start_cluster(Path(folder, "cluster"), files, allow_rows=0, timeout=300) as cluster:
            yield cluster


def written(folder, tables):
    files = [folder / f"site{place}.csv" for place in range(len(tables))]
    for file, table in zip(files, tables, strict=True):
        frame(table).to_csv(file, index=False)
    return files


def frame(rows):
    return pd.DataFrame(rows).add_prefix("x")


def alerts(repeats=10):
    """Three sites of 2,000 rows, published afresh each time, and a 1% alert rate."""
    random = np.random.default_rng(0)
    for name, draw in KINDS.items():
        rates = []
        with daemons(
            lambda folder, draw=draw: written(folder, [draw(random, 2000) for _ in range(3)])
        ) as cluster:
            for _ in range(int(repeats)):
                model = farflung.fit(cluster.connect(), alert_rate=0.01)
                rates.append((model.score(frame(draw(random, 50_000))) > 1).mean())
                written(cluster.path.parent.parent, [draw(random, 2000) for _ in range(3)])
                for site in cluster.names:
                    renew(read_site(cluster.site_file(site)))
        print(
            f"{name}: {min(rates):.2%} to {max(rates):.2%} of fresh rows, median {np.median(rates):.2%}",
            flush=True,
        )


def fits(count=1000):
    random = np.random.default_rng(0)
    with daemons(lambda folder: written(folder, [KINDS["normal"](random, 2000)])) as cluster:
        for seed in range(int(count)):
            options = {
                "detectors": ["kmeans", "som", "dbscan"][seed % 3],
                "combine": "vote" if seed % 7 == 0 else "neighbours",
                "alert_rate": float(random.uniform(0.001, 0.1)),
                "ignore": [f"x{place}" for place in range(4) if random.random() < 0.3],
            }
            farflung.fit(cluster.connect(), seed=seed, **options)
        status = cluster.connect().status()["site0"]
        draws = [entry.purpose for entry in cluster.ledger("site0") if entry.spending]
    print(f"{count} fits, none refused. Spent: epsilon {status.spent:.2f} of {status.epsilon:g}, on {draws}")
    assert status.spent <= status.epsilon


def tables(data):
    def kdd(folder):
        lines = gzip.decompress(Path(data, "paper/kdd99-corrected.csv.gz").read_bytes()).splitlines(True)
        files = [folder / f"kdd{place}.csv" for place in range(3)]
        for place, file in enumerate(files):
            file.write_bytes(b"".join(lines[place::3]))
        return files

    heart, beijing = (sorted(Path(data).glob(each)) for each in ("heart/*.data", "beijing/*.csv.gz"))
    for files_in in (lambda _: heart, lambda _: beijing, kdd):
        with daemons(files_in) as cluster:
            model = farflung.fit(cluster.connect())
            counts = farflung.score(model, cluster.connect()).counts.values()
        flagged, rows = sum(each.flagged for each in counts), sum(each.rows for each in counts)
        print(f"{model}\n{len(model.stored.space.columns)} columns. Flags about {flagged:,} of {rows:,}.\n")


if __name__ == "__main__":
    {"alerts": alerts, "fits": fits, "tables": tables}[sys.argv[1]](*sys.argv[2:])
