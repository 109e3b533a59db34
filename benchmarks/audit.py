"""Audits all that a site sends: how far one worst-case row shifts each noisy sum, in units of its noise.

    python -m benchmarks.audit

A table is published, and asked for counts until it has none left, many times with the row and as often with
the row blank. A later sum depends on earlier ones, so every run is shown the same earlier results. The shift
is read where a sum enters the sampler, and its noise is measured from what comes out.
A shift of s costs rho = s**2 / 2, and shifts add up as squares.
"""

import argparse
import math
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np

from protocol.messages.base import Done
from protocol.messages.fit import CountRealScores
from protocol.messages.schema import DeclaredCategory, DeclaredNumber, Schema
from protocol.messages.score import ScoreRows
from site_node.privacy import noise
from site_node.privacy.counts import QUESTIONS, Counts
from site_node.privacy.publisher import Publisher
from site_node.privacy.rows import RealRows
from site_node.privacy.state import Store
from site_node.tables.table import Table, Text

EPSILON, WHOLE = 8, 1.45
SIZES = (100, 1_000)  # published as one group, and as several
_ERRORS = 4  # standard errors that chance is allowed


@dataclass
class Run:
    """One sum of one run. `total` and `output` are in the sampler's own units."""

    total: np.ndarray
    output: np.ndarray
    rho: float  # its stated share
    result: object


@contextmanager
def watching(earlier=None, halved=()):
    """Yields each sum by name. `earlier` is a run whose results stand for this one's."""
    runs, real_noisy, real_gaussian = {}, noise.Budget._noisy, noise._gaussian

    def noisy(budget, name, share, total, bound):
        outputs, key = [], name
        if name in QUESTIONS:
            key = f"{name} count {1 + sum(each.startswith(f'{name} count') for each in runs)}"

        class Sampler:
            def __init__(self, scale):
                self.map = real_gaussian(scale).map
                self._draw = real_gaussian(scale / 2 if key in halved else scale)

            def __call__(self, values):
                outputs.append(self._draw(values))
                return outputs[-1]

        with patch.object(noise, "_gaussian", Sampler):
            result = real_noisy(budget, name, share, total, bound)
        runs[key] = Run(total.ravel().astype(float), np.array(outputs[0], float), share * budget.rho, result)
        return earlier[key].result if earlier else result

    with patch.object(noise.Budget, "_noisy", noisy):
        yield runs


def ask_all_counts(rows, scores_of, epsilon=EPSILON):
    """One question more than the allowance, of each kind. Each request differs, so none is answered twice."""
    counts = Counts(rows, Store(), epsilon)
    model = Done()  # counts use a model only to tell one question from another
    for site in map(str, range(QUESTIONS["fit"] + 1)):
        counts.histogram(CountRealScores.model_construct(model=model, site=site, edges=np.ones(1)), scores_of)
    for site in map(str, range(QUESTIONS["score"] + 1)):
        counts.flagged(ScoreRows.model_construct(model=model, site=site), scores_of(rows.table) > 1)


def whole_life(table, schema):
    rows = RealRows(table, schema)
    Publisher("audit", rows, Store(), EPSILON, min_group=10).release()
    ask_all_counts(rows, lambda some: np.nan_to_num(np.abs(some.numbers[:, 0]) / 4))


def neighbours(rows):
    """A schema, a table whose first row is as far out as can be, and the same with that row blank."""
    random, names = np.random.default_rng(0), ("a", "b", "c")
    columns = [DeclaredNumber(name=name, centre=0, scale=1) for name in names]
    schema = Schema(columns=(*columns, DeclaredCategory(name="ward", values=("x", "y"))))
    numbers, codes = random.normal(size=(rows, 3)), random.integers(2, size=rows).astype(np.int32)
    numbers[0] = 1e300
    table = Table("audit", (*names, "ward"), names, numbers, {"ward": Text(codes, ("x", "y"))})
    table = replace(
        table, ids=Text(np.arange(rows, dtype=np.int32), list(map(str, range(rows)))), id_name="id"
    )
    return schema, table, blanked(table, [0])


def blanked(table, rows):
    numbers, texts = table.numbers.copy(), {}
    numbers[rows] = np.nan
    for name, text in table.texts.items():
        texts[name] = replace(text, codes=text.codes.copy())
        texts[name].codes[rows] = -1
    return replace(table, numbers=numbers, texts=texts)


@dataclass
class Finding:
    shift: float
    allowed: float
    error: float  # of the shift, as a share of it

    @property
    def passed(self):
        return self.shift <= self.allowed * (1 + _ERRORS * self.error)

    def __str__(self):
        return f"{self.shift:.3f} ± {self.shift * self.error:.3f} | {self.allowed:.3f} | {self.passed}"


def audit(rows, repeats, halved=()):
    """By sum; and the shift of all outputs together as an outsider would estimate it, with its error."""
    schema, *tables = neighbours(rows)
    with watching() as first:
        whole_life(tables[0], schema)
    seen = defaultdict(lambda: ([], []))
    for _, side in np.ndindex(repeats, 2):
        with watching(first, halved) as runs:
            whole_life(tables[side], schema)
        for name, run in runs.items():
            seen[name][side].append(run)
    findings, tells = {}, np.zeros((2, repeats))
    for name, sides in seen.items():
        outputs = np.array([[run.output for run in side] for side in sides])
        deviation = math.sqrt(outputs.var(axis=1, ddof=1).mean())
        gap = (sides[0][0].total - sides[1][0].total) / deviation
        error = 1 / math.sqrt(4 * (repeats - 1) * len(gap))
        findings[name] = Finding(float(np.linalg.norm(gap)), math.sqrt(2 * first[name].rho), error)
        tells += outputs @ gap / deviation  # the best test of which table was published
    apart = (tells[0].mean() - tells[1].mean()) / math.sqrt(tells.var(axis=1, ddof=1).mean())
    return findings, (apart, math.sqrt(2 / repeats))


def whole(findings):
    shift = math.sqrt(sum(each.shift**2 for each in findings.values()))
    error = math.sqrt(sum((each.shift**2 * each.error) ** 2 for each in findings.values())) / shift**2
    return Finding(shift, WHOLE, error)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=500)
    repeats, passed = parser.parse_args().repeats, True
    for rows in SIZES:
        findings, (apart, error) = audit(rows, repeats)
        print(f"\n{rows:,} rows, published {repeats} times each way\n")
        print("| Sum | Shift | Allowed | Passes | Passes with its noise halved |\n|---|---|---|---|---|")
        weakened, _ = audit(rows, max(repeats // 10, 30), halved=findings)  # each sum is judged alone
        for name, each in findings.items():
            print(f"| {name} | {each} | {weakened[name].passed} |")
            passed &= each.passed and not weakened[name].passed
        total = whole(findings)
        print(f"| all | {total} | |")
        print(f"\nFrom the outputs alone: {apart:.2f} ± {error:.2f}")
        passed &= total.passed
    raise SystemExit(0 if passed else "The audit failed.")


if __name__ == "__main__":
    main()
