"""Commands on files and databases, start-up included."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd

from benchmarks import peers, tables
from benchmarks.timing import Line, median, python, shell

_PYOD = """
import sys, numpy as np
from pyod.models.knn import KNN
rows = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
scores = KNN(n_neighbors=50, method="mean").fit((rows - rows.mean(0)) / rows.std(0)).decision_scores_
print(np.argsort(-scores)[:10])
"""
_FOREST = """
import sys, pandas as pd
from coniferest.isoforest import IsolationForest
rows = pd.read_csv(sys.argv[1], engine="pyarrow")
for name in rows.select_dtypes(exclude="number"):
    rows[name] = rows[name].factorize()[0]
rows = rows.to_numpy(float)
pd.Series(IsolationForest().fit(rows).score_samples(rows)).to_csv(sys.argv[2])
"""


def _pandas_reading(call):
    return "pandas' read", median(python, "-c", f"import sqlite3, pandas as pd; pd.{call}").seconds


def _small_csv(folder):
    return tables.write_csv(folder / "small.csv", tables.cover_like(1_000))


def _large_csv(folder):
    return tables.write_csv(folder / "large.csv", tables.cover_like(1_000_000))


def _category_csv(folder):
    tables.with_category(600_000, 1_000).to_csv(path := folder / "category.csv", index=False)
    return path


def small_csv(folder):
    path = _small_csv(folder)
    cost, peer = median(shell, ["top", path]), median(python, "-c", _PYOD, path)
    return Line("`top`, 1,000-row CSV", cost, "PyOD", peer.seconds)


def first_run(folder):
    cost = python("-m", "farflung", "top", path := _small_csv(folder), NUMBA_CACHE_DIR=str(folder))
    return Line("the same, compiling kernels", cost, "PyOD", median(python, "-c", _PYOD, path).seconds)


def large_csv(folder):
    cost = median(shell, ["top", path := _large_csv(folder)])
    return Line("`top`, 1M-row CSV", cost, *_pandas_reading(f"read_csv('{path}')"))


def category(folder):
    """The peer is spared the category, whose 0/1 features would take 4.8 GB."""
    cost = median(shell, ["top", path := _category_csv(folder)])
    numbers = pd.read_csv(path).select_dtypes("number").to_numpy()
    return Line("`top`, 600,000-row CSV, 1,000-value category", cost, *peers.pooled_search(numbers, 50))


def yes_no(folder):
    answers = np.random.default_rng(0).integers(0, 2, (300_000, 5))
    pd.DataFrame(np.array(["no", "yes"])[answers]).add_prefix("q").to_csv(folder / "answers.csv", index=False)
    cost = median(shell, ["top", folder / "answers.csv"])
    return Line("`top`, 300,000-row CSV, five yes/no", cost, *peers.pooled_search(answers.astype(float), 50))


def sparse_json_lines(folder):
    random = np.random.default_rng(0)
    with (path := folder / "sparse.jsonl").open("w") as file:
        for values in random.normal(size=(50_000, 10)).round(4).tolist():
            keys = [f"k{each}" for each in random.choice(1_000, 10, replace=False)]
            print(json.dumps(dict(zip(keys, values, strict=True))), file=file)
    cost, peer = median(shell, ["top", path]), _pandas_reading(f"read_json('{path}', lines=True)")
    return Line("`top`, 50,000 JSON lines, 1,000 keys", cost, *peer)


def query(folder):
    with closing(sqlite3.connect(path := folder / "rows.db")) as database:
        pd.DataFrame(tables.cover_like(500_000)).add_prefix("x").to_sql("readings", database, index=False)
    sql = "SELECT * FROM readings"
    cost = median(shell, ["top", f"sqlite:///{path}", "--query", sql])
    peer = _pandas_reading(f"read_sql('{sql}', sqlite3.connect('{path}'))")
    return Line("`top`, 500,000-row SQLite query", cost, *peer)


def stata(folder):
    frame = pd.DataFrame(tables.cover_like(500_000)).add_prefix("x")
    frame.to_stata(path := folder / "rows.dta", write_index=False)
    cost = median(shell, ["top", path])
    return Line("`top`, 500,000-row Stata file", cost, *_pandas_reading(f"read_stata('{path}')"))


def fit_and_score(folder, with_category):
    path = (_category_csv if with_category else _large_csv)(folder)
    model, scores = folder / "model.ffm", folder / "scores.csv"
    cost = median(shell, ["fit", path, "-o", model], ["score", model, path, "-o", scores])
    peer = median(python, "-c", _FOREST, path, folder / "peer.csv")
    work = f"`fit`, `score`, {'category' if with_category else '1M-row'} CSV"
    return Line(work, cost, "coniferest", peer.seconds)
