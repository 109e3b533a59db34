"""What each part of the `neighbours` rule buys: it is switched off, and everything is measured again.

    python -m benchmarks.ablation DIR

DIR holds ADBench's .npz files, used as in benchmarks.accuracy but with about 6,000 training rows. They give
ROC-AUC and average precision. Wrong cells are planted in the normal rows of five. The other columns are
made-up tables, each with the one difficulty that it names. Sites try only k-means, to save time.
"""

import argparse
import warnings
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

import farflung
from farflung.evaluation.experiment import prepare
from farflung.evaluation.labelled import read_labelled
from protocol.errors import Advice
from protocol.messages.columns import TableOptions
from site_node.tables.sampling import take_rows

SCORING, FIT = "anomaly_math.scoring.", "coordinator.fit."
SWITCHES = {
    "nothing": {},
    "logarithmic axes": {SCORING + "axes._KNEES": (0,)},
    "variance floor for ties": {SCORING + "axes._TIED_VARIANCE": 0},
    "distance": {
        SCORING + "neighbours.mean_distance": lambda points, *_: np.ones(len(points)),
        SCORING + "neighbours._REPAIR_FROM": -9,
    },
    "repair": {SCORING + "neighbours._REPAIR_WEIGHT": 0},
    "damping": {SCORING + "neighbours._KNEE": 1e9},
    "more than one part": {FIT + "neighbourhood._LEAST_PARTS": 1, FIT + "neighbourhood.MAX_PARTS": 1},
    "trimming a twentieth": {"site_node.jobs.fit._MOST_NORMAL": 1},
    "dropping the worst-fitting rows": {
        "anomaly_math.clustering.best_model.without_worst": lambda points, labels, _: (points, labels)
    },
    "groups for minorities": {
        "anomaly_math.clustering.best_model.minorities": lambda rows, *_: (rows[:0], np.empty(0, np.int64))
    },
    "fences": {SCORING + "alert_level._LEAST_FENCE": 1e100},
    "stretch": {FIT + "level._stretches": lambda _distances, _sample, rows: np.ones(len(rows))},
    "keeping a spared row's rank": {SCORING + "neighbours.excused": lambda _plain, lowered: lowered},
    "knowing the site": {"protocol.messages.model.FederatedModel.member": lambda *_: None},
    "unseen rows": {"site_node.jobs.fit._HELD_OUT": 0},
}


def fit(sites):
    return farflung.fit(sites, detectors="kmeans")


def labelled_sets(folder):
    """The trials, by both splits in turn; and tables with planted errors."""
    trials, planted = [], []
    for path in sorted(folder.glob("*.npz")):
        rows, labels = (np.load(path)[key] for key in "Xy")
        if len(rows) >= 1_000 and rows.shape[1] <= 200:
            order = np.random.default_rng(0).permutation(len(rows))
            first_anomalies = (labels[order] == 1) & (np.cumsum(labels[order]) <= 150)
            some = order[(np.arange(len(rows)) < 9_000) | first_anomalies]
            data = read_labelled(rows[some], labels[some], 1, TableOptions())
            trials += [prepare(data, 5, split, 1 / 3, 0, TableOptions()) for split in ("random", "skewed")]
            if path.stem in ("PageBlocks", "cardio", "cover", "fault", "vowels"):
                planted.append(plant(take_rows(data.table, np.flatnonzero(~data.anomalous)[:4_000]).numbers))
    return trials, planted


def plant(table):
    """In 2% of the rows a cell moves by over two deviations: a decimal slip, or another row's cell."""
    random, spoilt, wrong = np.random.default_rng(0), table.copy(), np.zeros(len(table), bool)
    while wrong.mean() < 0.02:
        (row, other), column = random.integers(len(table), size=2), random.integers(table.shape[1])
        cell = random.choice([table[row, column] * 10, table[row, column] / 10, table[other, column]])
        if abs(cell - table[row, column]) > 2 * table[:, column].std():
            spoilt[row, column], wrong[row] = cell, True
    return spoilt, wrong


def errors_found(random, others, deviations=6, column=0):
    """The share flagged of wrong cells, beside other columns that are uneven."""
    rows = np.column_stack([random.normal(size=(len(others), 3)), others])
    wrong = rows[:300].copy()
    wrong[:, column] = deviations
    return np.mean(fit(np.split(rows, 3)).score(wrong) > 1)


def wide_site_alerts(random):
    def sites(rows):
        return [*random.normal(size=(4, 19 * rows // 4, 5)), random.normal(12, 3, (rows, 5))]

    model = fit(sites(400))
    alerts = [np.sum(model.score(rows) > 1) for rows in sites(2_000)]
    return alerts[-1] / max(sum(alerts), 1)


def wrong_unit_found(random):
    sites = random.normal(36.8, 0.4, (4, 1_000, 3))
    sites[3, :, 0] = sites[3, :, 0] * 1.8 + 32
    return np.mean(fit(list(sites)).score(sites[3, :300], site="site1") > 1)


CASES = {
    "errors found beside flags": lambda r: errors_found(r, r.random((6_000, 5)) < 0.02),
    "beside skew": lambda r: errors_found(r, r.lognormal(0, 1.5, (6_000, 3))),
    "in a minority's column": lambda r: errors_found(
        r, r.normal(size=6_000) + 40 * (r.random(6_000) < 0.03), deviations=15, column=3
    ),
    "beside stray cells": lambda r: errors_found(
        r, r.normal(size=(6_000, 6)) + 30 * (r.random((6_000, 6)) < 0.005), deviations=9
    ),
    "wrong unit found": wrong_unit_found,
    "small wide site's share of alerts": wide_site_alerts,
    "fresh rows flagged, 250 columns": lambda r: np.mean(
        fit(r.normal(size=(1_500, 250))).score(r.normal(size=(3_000, 250))) > 1
    ),
}


def measure(trials, planted):
    scored = [(each.anomalous, fit(each.sites).score(each.test)) for each in trials]
    figures = [
        np.mean([formula(*each) for each in scored[split::2]])
        for formula in (roc_auc_score, average_precision_score)
        for split in (0, 1)
    ]
    found = [
        average_precision_score(wrong, fit(np.array_split(rows, 5)).score(rows)) for rows, wrong in planted
    ]
    return [*figures, np.mean(found), *(case(np.random.default_rng(0)) for case in CASES.values())]


def main():
    warnings.simplefilter("ignore", Advice)  # that the sites of a skewed split differ
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=SWITCHES, default=SWITCHES)
    arguments = parser.parse_args()
    sets = labelled_sets(arguments.folder)
    columns = ["Switched off", "ROC-AUC, random", "skewed", "precision, random", "skewed", "planted", *CASES]
    print("|", " | ".join(columns), "|\n|" + "---|" * len(columns))
    for name in arguments.only:
        with ExitStack() as patches:
            for target, value in SWITCHES[name].items():
                patches.enter_context(patch(target, value))
            print("|", " | ".join([name, *(f"{each:.3f}" for each in measure(*sets))]), "|", flush=True)


if __name__ == "__main__":
    main()
