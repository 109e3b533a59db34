"""Small tables for the network tests, and their answers by brute force."""

import numpy as np

from tests import oracle

N, K = 4, 5
TOP_STEPS = [
    "Describe",
    "Adopt",
    "StartSearch",
    "Offer",
    "Fetch",
    "Measure",
    "CountNearer",
    "SumNearer",
    "Explain",
]
FIT_STEPS = ["Describe", "Adopt", "BuildModel", "SumParts", "CountRealScores"]
COLUMNS = ("systolic", "diastolic", "pulse")


def make_parts(names=("north", "south", "west"), rows=150, seed=0):
    random = np.random.default_rng(seed)
    return {name: random.standard_t(4, (rows, len(COLUMNS))) for name in names}


def write_table(path, rows):
    lines = [",".join([f"{path.stem}-patient-{at}", *map(repr, row)]) for at, row in enumerate(rows.tolist())]
    draft = path.with_suffix(".draft")
    draft.write_text("\n".join([",".join(["patient_id", *COLUMNS]), *lines]) + "\n")
    return draft.replace(path)


def write_tables(folder, parts):
    return [write_table(folder / f"{name}.csv", rows) for name, rows in parts.items()]


def assert_exact(result, parts, n=N, k=K):
    oracle.assert_same_top(result, oracle.ranking(list(parts.values()), k, scale="standard"), n)
