"""ROC-AUC and average precision of the federated model beside IsolationForest on the pooled rows.

    python -m benchmarks.accuracy DIR

DIR holds ADBench's .npz files. Those with 1,000 rows or more and at most 200 columns are used: five sites,
a third held out, three seeds.
"""

import argparse
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

import farflung
from farflung.evaluation.experiment import prepare
from farflung.evaluation.labelled import read_labelled
from protocol.errors import Advice
from protocol.messages.columns import TableOptions

SPLITS = ("random", "skewed")
COLUMNS = ["IsolationForest", *SPLITS]
COLUMNS += [*(f"precision, {each}" for each in ("IsolationForest", *SPLITS)), "normal rows flagged"]


def measure(rows, labels, seeds):
    data, found = read_labelled(rows, labels, 1, TableOptions()), defaultdict(list)
    for seed in seeds:
        for split in SPLITS:
            trial = prepare(data, 5, split, 1 / 3, seed, TableOptions())
            scores = farflung.fit(trial.sites, seed=seed).score(trial.test)
            found[split].append(roc_auc_score(trial.anomalous, scores))
            found[f"precision, {split}"].append(average_precision_score(trial.anomalous, scores))
            found["normal rows flagged"].append(np.mean(scores[~trial.anomalous] > 1))
        # Both splits of a seed hold out the same rows.
        scores = trial.forest_scores(seed, 0.5)[0]
        found["IsolationForest"].append(roc_auc_score(trial.anomalous, scores))
        found["precision, IsolationForest"].append(average_precision_score(trial.anomalous, scores))
    return [np.mean(found[column]) for column in COLUMNS]


def show(name, cells):
    print(
        "|", " | ".join([name, *(f"{cell:.3f}" for cell in cells[:-1]), f"{cells[-1]:.2%}"]), "|", flush=True
    )


def main():
    warnings.simplefilter("ignore", Advice)  # that the sites of a skewed split differ
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    print("| Set |", " | ".join(COLUMNS), "|\n|" + "---|" * (len(COLUMNS) + 1))
    results = []
    for path in sorted(arguments.folder.glob("*.npz")):
        stored = np.load(path)
        if len(stored["X"]) >= 1_000 and stored["X"].shape[1] <= 200:
            results.append(measure(stored["X"], stored["y"], arguments.seeds))
            show(path.stem, results[-1])
    means = np.mean(results, axis=0)
    show(f"Mean of {len(results)}", means)
    print(f"\nAbove IsolationForest: {means[1] - means[0]:+.4f} random, {means[2] - means[0]:+.4f} skewed")


if __name__ == "__main__":
    main()
