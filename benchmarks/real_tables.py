"""Checks `top` on public tables against cKDTree and PyOD, over real daemons, and counts the rows that leave.

    python -m benchmarks.real_tables DATA

DATA holds adbench/ (Han et al. 2022), poker/ (UCI Poker Hand) and beijing/ (UCI Beijing Air Quality).
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from pyod.models.knn import KNN

import farflung
from benchmarks import peers
from benchmarks.timing import cluster_of
from tests.daemons import start_cluster
from tests.oracle import standardised

NOT_MEASUREMENTS = ["No", "year", "month", "day", "hour", "wd", "station"]


def check(name, result, parts, weights):
    """Rows that tie with the tenth may stand in for each other."""
    starts = dict(zip(result.agreement.rows, np.cumsum([0, *map(len, parts)]), strict=False))
    found = [starts[each.site] + each.row for each in result.outliers]
    np.testing.assert_allclose(
        [each.weight for each in result.outliers], np.sort(weights)[:-11:-1], rtol=1e-9
    )
    np.testing.assert_allclose([each.weight for each in result.outliers], weights[found], rtol=1e-9)
    cells = [
        name,
        f"{len(weights):,}",
        len(parts),
        *(f"{count:,}" for count in (result.rows_sent, result.rows_exposed, result.rows_disclosed)),
    ]
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def over_six_sites(name, rows, scale):
    parts = np.array_split(rows[np.random.default_rng(0).permutation(len(rows))], 6)
    pooled = np.concatenate(parts)
    with (
        tempfile.TemporaryDirectory() as folder,
        cluster_of(Path(folder), parts) as cluster,
        cluster.connect() as sites,
    ):
        result = farflung.top(sites, scale=scale)
    check(
        name,
        result,
        parts,
        peers.kd_tree_weights(standardised(pooled) if scale == "standard" else pooled, 50),
    )


def beijing(files):
    with (
        tempfile.TemporaryDirectory() as folder,
        start_cluster(Path(folder), files, allow_rows=100) as cluster,
        cluster.connect() as sites,
    ):
        result = farflung.top(sites, ignore=NOT_MEASUREMENTS)
    parts = [pd.read_csv(file).drop(columns=NOT_MEASUREMENTS).to_numpy(float) for file in files]
    pooled = np.concatenate(parts)
    scaled = np.nan_to_num((pooled - np.nanmean(pooled, axis=0)) / np.nanstd(pooled, axis=0))
    check("beijing, 11 measurements", result, parts, peers.kd_tree_weights(scaled, 50))


def agree_with_pyod(rows):
    for weight, method in (("kth", "largest"), ("mean", "mean")):
        expected = KNN(n_neighbors=50, method=method).fit(rows).decision_scores_
        found = farflung.top(rows, n=1000, weight=weight, scale="none").outliers
        np.testing.assert_allclose([each.weight for each in found], np.sort(expected)[:-1001:-1], rtol=1e-9)
        np.testing.assert_allclose(
            [each.weight for each in found], expected[[each.row for each in found]], rtol=1e-9
        )
        print(f"shuttle: the top 1,000 by --weight {weight} equal those of PyOD's KNN(method={method!r})")


def main(data):
    def adbench(name):
        return np.load(data / "adbench" / f"{name}.npz")["X"].astype(float)

    print("| Table | Rows | Daemons | Sent | Exposed | Charged |\n|---|--:|--:|--:|--:|--:|")
    for name in ("cover", "shuttle", "satellite"):
        over_six_sites(name, adbench(name), "standard")
    beijing(sorted((data / "beijing").glob("*.csv.gz")))
    hands = np.loadtxt(data / "poker" / "poker-hand-testing-100k.csv.gz", delimiter=",")[:, :10]
    over_six_sites("Poker, unscaled", hands, "none")
    agree_with_pyod(adbench("shuttle"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
