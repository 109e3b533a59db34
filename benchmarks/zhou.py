"""Tables III to VII of Zhou et al. (2008), by the paper's rule, over all 12 pairs of quality and diversity.

    python -m benchmarks.zhou DIR

DIR holds mammography.csv, sat.trn, sat.tst and kdd99-corrected.csv.gz.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np

import farflung
from anomaly_math.clustering.quality import QUALITY
from anomaly_math.scoring.diversity import AGREEMENT, shares
from farflung.evaluation.experiment import prepare
from farflung.evaluation.labelled import Labelled, read_labelled
from farflung.evaluation.measures import measure
from farflung.synthetic import zhou_table
from protocol.messages.columns import TableOptions
from site_node.tables.sampling import take_rows

PLAIN = TableOptions()
DETECTORS = ("dbscan", "som", "kmeans")
PAIRS = list(product(QUALITY, AGREEMENT))
U2R = "buffer_overflow. loadmodule. perl. rootkit. httptunnel. ps. sqlattack. xterm. multihop."
# From the paper's Table III: the lowest and highest F of its 12 combined models, and of its 3 global ones.
PAPER = {
    "Synthetic": ((0.9824, 0.9885), (0.973, 0.987)),
    "KDD": ((0.9963, 0.9970), (0.99489, 0.99667)),
    "Mammography": ((0.9669, 0.9795), (0.97932, 0.98033)),
    "Satimage": ((0.9196, 0.9368), (0.9271, 0.93294)),
}


def data_sets(folder, seed):
    """Each with its number of sites. One more part of the same size is the test set."""
    yield "Synthetic", read_labelled(*zhou_table(seed=seed), True, PLAIN), 5
    kdd = folder / "kdd99-corrected.csv.gz"
    attacks, normal = (read_labelled(kdd, "c42", marks, PLAIN) for marks in (U2R.split(), "normal."))
    rows = np.flatnonzero(attacks.anomalous | normal.anomalous)
    yield "KDD", Labelled(take_rows(attacks.table, rows), attacks.anomalous[rows], attacks.marks), 9
    yield "Mammography", read_labelled(folder / "mammography.csv", "c7", 1, PLAIN), 5
    satimage = np.concatenate([np.loadtxt(folder / name) for name in ("sat.trn", "sat.tst")])
    yield "Satimage", read_labelled(satimage[:, :-1], satimage[:, -1], 4, PLAIN), 5


class Run:
    def __init__(self, data, sites, seed):
        self.trial, self.seed = prepare(data, sites, "random", 1 / (sites + 1), seed, PLAIN), seed
        self.models = {
            (quality, diversity): self.vote(self.trial.sites, quality=quality, diversity=diversity)
            for quality, diversity in PAIRS
        }
        self.combined = [self.test(model) for model in self.models.values()]
        self.pooled = [self.test(self.vote(self.trial.pooled, detectors=name)) for name in DETECTORS]
        self.default = self.test(farflung.fit(self.trial.sites, seed=seed))
        self.all_normal = measure("", self.trial.anomalous, np.zeros(len(self.trial.test)))

    def vote(self, tables, **settings):
        return farflung.fit(tables, combine="vote", seed=self.seed, **settings)

    def test(self, model):
        return measure("", self.trial.anomalous, model.score(self.trial.test))


def show(title, header, rows):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print("|", " | ".join(f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row), "|")


def span(values):
    return f"{min(values):.3f} to {max(values):.3f}"


def show_table_three(runs):
    columns = [f"{quality}, {diversity}" for quality, diversity in PAIRS] + [f"global {d}" for d in DETECTORS]
    figures = zip(
        *([each.normal_f for each in run.combined + run.pooled] for run in runs.values()), strict=True
    )
    rows = [[name, *row] for name, row in zip(columns, figures, strict=True)]
    show("Table III: F of the normal class", ["Model", *runs], rows)

    header = ["Set", "Paper, combined", "Ours, combined", "Paper, global", "Ours, global", "All normal"]
    rows = []
    for name, run in runs.items():
        combined, pooled = ([each.normal_f for each in part] for part in (run.combined, run.pooled))
        spans = map(span, (PAPER[name][0], combined, PAPER[name][1], pooled))
        rows.append([name, *spans, f"{run.all_normal.normal_f:.3f}"])
    show("Table III beside the paper", header, rows)

    rows = [
        [
            name,
            rule,
            *(f"{figure:.3f}" for figure in (m.precision, m.recall, m.f, m.roc_auc, m.average_precision)),
        ]
        for name, run in runs.items()
        for rule, m in (("vote", run.combined[0]), ("neighbours", run.default))
    ]
    header = ["Set", "Rule", "Precision", "Recall", "F", "ROC-AUC", "Average precision"]
    show("The anomaly class, with silhouette and adjusted Rand", header, rows)


def show_indexes(runs, quality_title, diversity_title):
    qualities, diversities = [], []
    for name, run in runs.items():
        for index in QUALITY:
            sites = run.models[index, "adjusted-rand"].sites
            qualities.append([name, index, *(site.quality for site in sites)])
        for index in AGREEMENT:
            sites = run.models["silhouette", index].sites
            diversities.append([name, index, *shares([site.diversity for site in sites])])
    header = ["Set", "Index", *(site.site for site in sites)]
    show(f"{quality_title}: quality of each site's model", header, qualities)
    show(f"{diversity_title}: diversity of each site's model, summing to 1", header, diversities)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    seed = arguments.seed
    runs = {name: Run(data, sites, seed) for name, data, sites in data_sets(arguments.folder, seed)}
    show_table_three(runs)
    show_indexes({name: run for name, run in runs.items() if name != "KDD"}, "Table IV", "Table V")
    show_indexes({"KDD": runs["KDD"]}, "Table VI", "Table VII")


if __name__ == "__main__":
    main()
