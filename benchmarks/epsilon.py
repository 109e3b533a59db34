"""What noise costs: mean ROC-AUC by epsilon and site size, and for a table that grows.

    python -m benchmarks.epsilon DIR

DIR holds ADBench's .npz files, used as in benchmarks.accuracy. For a site size, each of five sites gets that
many rows at random, and the sets with too few rows are left out.
"""

import argparse
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import farflung
from farflung.evaluation.experiment import prepare
from farflung.evaluation.labelled import read_labelled
from protocol.errors import Advice
from protocol.messages.columns import TableOptions
from protocol.messages.release import Release
from site_node.privacy.noise import rho_of
from site_node.privacy.release import publish
from site_node.privacy.schema import draft_schema
from site_node.tables.sampling import take_rows

LEVELS = (1, 2, 4, 8, None)
SIZES = (50, 200, 2_000)
MONTHS, LEAST_BATCH = 24, 50
_TEST_ROWS = 20_000


def trials(folder, split, seed):
    for path in sorted(folder.glob("*.npz")):
        stored = np.load(path)
        if len(stored["X"]) >= 1_000 and stored["X"].shape[1] <= 200:
            data = read_labelled(stored["X"], stored["y"], 1, TableOptions())
            yield prepare(data, 5, split, 1 / 3, seed, TableOptions())


def area(trial, sites, seed, epsilon=None):
    """Of the test rows, all anomalies count, and as many others as make up `_TEST_ROWS`."""
    rows = np.flatnonzero(trial.anomalous | (np.arange(len(trial.test)) < _TEST_ROWS))
    model = farflung.fit(sites, epsilon=epsilon, seed=seed)
    return roc_auc_score(trial.anomalous[rows], model.score(take_rows(trial.test, rows)))


def grown(name, table):
    """The release of a table that reached its size by a tenth a month, under its first month's schema."""
    sizes = [round(len(table) / 1.1**month) for month in range(MONTHS, -1, -1)]
    schema, batches, done = draft_schema(take_rows(table, slice(sizes[0])), 10), [], 0
    for size in sizes:
        if not done or size - done >= max(LEAST_BATCH, done // 10):
            batches.append(publish(take_rows(table, slice(done, size)), schema, rho_of(8), earlier=batches))
            done = size
    return Release(site=name, declared=schema, epsilon=8, batches=tuple(batches))


def main():
    warnings.simplefilter("ignore", Advice)  # that the sites of a skewed split differ
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--only-growth", action="store_true")
    arguments, found, growth = parser.parse_args(), defaultdict(lambda: defaultdict(list)), []
    for seed in arguments.seeds:
        for trial in trials(arguments.folder, "random", seed):
            sites = {name: take_rows(table, slice(20_000)) for name, table in trial.sites.items()}
            releases = {name: grown(name, table) for name, table in sites.items()}
            growth.append([area(trial, releases, seed), area(trial, sites, seed, 8)])
            for size in () if arguments.only_growth else SIZES:
                if len(trial.pooled) >= 5 * size:
                    small = {name: take_rows(table, slice(size)) for name, table in sites.items()}
                    for level in LEVELS:
                        found[f"{size:,} rows a site"][level].append(area(trial, small, seed, level))
        for split in () if arguments.only_growth else ("random", "skewed"):
            for trial in trials(arguments.folder, split, seed):
                for level in LEVELS:
                    found[f"whole sets, {split} split"][level].append(area(trial, trial.sites, seed, level))
    print("| Sites | Sets | epsilon 1 | 2 | 4 | 8 | none |\n|" + "---|" * 7)
    for name, areas in found.items():
        means = " | ".join(f"{np.mean(areas[level]):.3f}" for level in LEVELS)
        print(f"| {name} | {len(areas[None]) // len(arguments.seeds)} | {means} |")
    print("\nGrown for 24 months: {:.3f}. Published whole: {:.3f}.".format(*np.mean(growth, axis=0)))


if __name__ == "__main__":
    main()
