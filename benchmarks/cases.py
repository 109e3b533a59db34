"""The cases of `benchmarks.speed`. Each returns one line of its table."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import farflung
from benchmarks import peers, tables

PYOD_SCRIPT = """
import sys, numpy as np
from pyod.models.knn import KNN
rows = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
scores = KNN(n_neighbors=50, method="mean").fit((rows - rows.mean(0)) / rows.std(0)).decision_scores_
print(np.argsort(-scores)[:10])
"""
FOREST_SCRIPT = """
import sys, pandas as pd
from sklearn.ensemble import IsolationForest
rows = pd.read_csv(sys.argv[1], engine="pyarrow")
pd.Series(IsolationForest(n_jobs=-1).fit(rows).score_samples(rows)).to_csv(sys.argv[2])
"""


@dataclass
class Line:
    work: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    megabytes: float | None = None
    notes: str = ""

    @property
    def ratio(self):
        return self.peer_seconds and self.peer_seconds / self.seconds

    def __str__(self):
        cells = [
            self.work,
            self.seconds,
            self.peer,
            self.peer_seconds,
            self.ratio,
            self.megabytes,
            self.notes,
        ]
        return "| " + " | ".join(map(_shown, cells)) + " |"


def _shown(cell):
    if isinstance(cell, float):
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"
    return cell or ""


def timed(work, repeats=3):
    """The median time after a first run that loads libraries and kernels, and the work's result."""
    times = []
    while len(times) <= repeats and sum(times[1:]) < 20:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:])), result


def peak_megabytes(who=resource.RUSAGE_SELF):
    return resource.getrusage(who).ru_maxrss / 1024


def shell(*arguments, **environment):
    subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True, env=os.environ | environment
    )


@contextmanager
def daemons(parts):
    from tests.daemons import start_cluster

    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"site{number}.npy") for number in range(len(parts))]
        for file, part in zip(files, parts, strict=True):
            np.save(file, part)
        with (
            start_cluster(Path(folder, "cluster"), files, allow_rows=10**9) as cluster,
            cluster.connect() as sites,
        ):
            yield sites


def beside_pooled_search(line, table, k):
    seconds = {"cKDTree": peers.kd_tree_seconds(table, k), "brute force": peers.brute_force_seconds(table, k)}
    line.peer, line.peer_seconds = min(seconds.items(), key=lambda each: each[1])
    return line


def beside_forest(line, table):
    from joblib import parallel_config
    from sklearn.ensemble import IsolationForest

    with parallel_config("threading", n_jobs=-1):  # scoring ignores the estimator's own n_jobs
        seconds, _ = timed(lambda: IsolationForest(n_jobs=-1).fit(table).score_samples(table))
    line.peer, line.peer_seconds = "IsolationForest", seconds
    return line


def traffic(result):
    return f"{result.rows_disclosed:,} rows sent, {result.rounds} rounds"


def poker_embedded():
    table = tables.poker(1_000_000)
    seconds, _ = timed(lambda: farflung.top(table, scale="none"))
    return beside_pooled_search(Line("`top`, Poker 1M x 10", seconds, megabytes=peak_megabytes()), table, 50)


def poker_daemons():
    table = tables.poker(1_000_000)
    with daemons(tables.split(table, 6)) as sites:
        seconds, result = timed(lambda: farflung.top(sites, scale="none"))
    line = Line("the same, six daemons", seconds, megabytes=peak_megabytes(resource.RUSAGE_CHILDREN))
    line.notes = f"{traffic(result)}; memory of one site"
    return beside_pooled_search(line, table, 50)


def embedded_top(kind, rows, columns, n, k, skewed):
    table = getattr(tables, kind)(rows, columns)
    parts = tables.split(table, 6, skewed)
    seconds, _ = timed(lambda: farflung.top(parts, n, k, scale="none"))
    work = f"`top`, {kind.replace('_', ' ')} {rows:,} x {columns}, n={n}, k={k}{', skewed' * skewed}"
    return beside_pooled_search(Line(work, seconds, megabytes=peak_megabytes()), table, k)


def top_over_daemons(skewed):
    table = tables.cover_like(1_000_000)
    with daemons(tables.split(table, 6, skewed)) as sites:
        seconds, result = timed(lambda: farflung.top(sites, scale="none"))
    line = Line(
        f"`top`, cover like 1M x 10, six daemons{', skewed' * skewed}", seconds, notes=traffic(result)
    )
    return beside_pooled_search(line, table, 50)


def fit_and_score(rows):
    table = tables.cover_like(rows)
    seconds, _ = timed(lambda: farflung.fit(tables.split(table, 6)).score(table))
    return beside_forest(
        Line(f"`fit` and `score`, {rows:,} x 10", seconds, megabytes=peak_megabytes()), table
    )


def fit_over_daemons():
    table = tables.cover_like(1_000_000)
    with daemons(tables.split(table, 6)) as sites:
        seconds, _ = timed(lambda: farflung.score(farflung.fit(sites), sites))
    return beside_forest(Line("`fit` and `score`, 1M x 10, six daemons", seconds), table)


def large_csv():
    from pyarrow import csv

    table = tables.cover_like(1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        path = tables.write_csv(Path(folder, "large.csv"), table)
        seconds, _ = timed(lambda: shell("-m", "farflung", "top", path))
        bare = timed(lambda: csv.read_csv(path))[0] + timed(lambda: farflung.top(table))[0]
    notes, megabytes = f"{seconds - bare:.2f} s more", peak_megabytes(resource.RUSAGE_CHILDREN)
    return Line(
        "`top`, 1M-row CSV, shell", seconds, "pyarrow's read and `farflung.top`", bare, megabytes, notes
    )


def small_csv():
    with tempfile.TemporaryDirectory() as folder:
        path = tables.write_csv(Path(folder, "small.csv"), tables.cover_like(1_000))
        seconds, _ = timed(lambda: shell("-m", "farflung", "top", path), repeats=7)
        peer, _ = timed(lambda: shell("-c", PYOD_SCRIPT, path), repeats=7)
    return Line("`top`, 1,000-row CSV, shell", seconds, "a PyOD script", peer)


def fit_and_score_csv():
    with tempfile.TemporaryDirectory() as folder:
        path = tables.write_csv(Path(folder, "large.csv"), tables.cover_like(1_000_000))
        model, scores = Path(folder, "model.ffm"), Path(folder, "scores.csv")

        def both():
            shell("-m", "farflung", "fit", path, "-o", model)
            shell("-m", "farflung", "score", model, path, "-o", scores)

        seconds, _ = timed(both)
        peer, _ = timed(lambda: shell("-c", FOREST_SCRIPT, path, scores))
    return Line("`fit` and `score -o`, 1M-row CSV, shell", seconds, "an IsolationForest script", peer)


def first_run():
    with tempfile.TemporaryDirectory() as folder:
        path = tables.write_csv(Path(folder, "small.csv"), tables.cover_like(1_000))
        start = time.perf_counter()
        shell("-m", "farflung", "top", path, NUMBA_CACHE_DIR=folder)
        return Line("`top`, 1,000-row CSV, empty kernel cache", time.perf_counter() - start)


def growth(job):
    def seconds_for(rows):
        parts = tables.split(tables.cover_like(rows), 6)
        return timed(lambda: getattr(farflung, job)(parts))[0]

    small, large = seconds_for(1_000_000), seconds_for(10_000_000)
    notes = f"{large / small:.1f} times as long as 1M rows; the table is 763 MB"
    return Line(f"`{job}`, cover like 10M x 10", large, megabytes=peak_megabytes(), notes=notes)
