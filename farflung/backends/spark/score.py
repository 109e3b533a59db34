"""`score` on Spark: the executors score and write. The driver gets counts and the worst rows."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from coordinator.score import SiteCounts
from farflung.api.model import Model
from farflung.api.score import Output, ScoreResult, worst_of
from farflung.backends.spark.files import Files
from farflung.backends.spark.parts import Part
from farflung.backends.spark.site_tasks import persisted
from farflung.backends.spark.sites import SparkSites
from protocol.errors import InputError
from protocol.messages.columns import TableOptions
from site_node.output.worklist import HEADER_LINE, all_lines
from site_node.scoring.features import layout, missing_cells
from site_node.scoring.scorer import FlaggedRow
from site_node.tables.table import Table

# Counts of flagged rows by site and of missing cells by (site, column), and the worst rows.
Findings = tuple[Counter[str | tuple[str, str]], list[FlaggedRow]]


def score_on_spark(
    model: Model, sites: SparkSites, options: TableOptions, output: Output, n: int
) -> ScoreResult:
    """`output` is a new folder, at any URI that Spark writes. Each part file in it has the header."""
    context, bare = sites.session.sparkContext, Model(model.stored, model.options)
    folder = None if output is None else os.path.expanduser(output)
    with sites.job() as job:
        if folder is not None and Files(context).exists(folder):
            raise InputError(
                f"{folder} exists. Spark writes scores to a new folder: remove it, or name another."
            )
        tables = job.each(lambda name: job.read(name, partial(_chunks, bare, options)), sites.names)
        scored = context.union(
            [
                table.parts.map(partial(_scored, bare, name, n, folder is not None))
                for name, table in zip(sites.names, tables, strict=True)
            ]
        )
        if folder is not None:
            persisted(scored, job.cached).values().mapPartitions(_with_header).saveAsTextFile(folder)
        merged = partial(_merged, list(sites.names), n)
        tally, worst = scored.keys().treeAggregate((Counter(), []), merged, merged)
    counts, columns = {}, [column.name for column in model.stored.space.columns]
    for name, each in zip(sites.names, tables, strict=True):
        missing = {column: tally[name, column] for column in columns if tally[name, column]}
        counts[name] = SiteCounts(each.rows, tally[name], missing=missing)
    return ScoreResult(counts, worst, model)


def _chunks(model: Model, options: TableOptions, source: Any, name: str) -> Iterator[Table]:
    """Only the model's columns, so that the pieces need not agree on the others."""
    for table in model.chunks(source, options, name):
        needed = [name for _, name, _ in layout(table, model.stored.space)] if table.names else []
        yield table.narrowed(needed)


def _scored(model: Model, site: str, n: int, writing: bool, part: Part) -> tuple[Findings, str]:
    table, first_row = part.table, int(part.rows[0])
    scores = model.scorer.scores(table)
    flagged = list(model.scorer.flagged(table, scores, site, first_row, None if writing else n))
    lines = all_lines(table, scores, flagged, site, first_row) if writing else ""
    tally: Counter[str | tuple[str, str]] = Counter({site: int((scores > 1).sum())})
    tally.update({(site, name): count for name, count in missing_cells(table, model.stored.space).items()})
    return (tally, flagged[:n]), lines


def _merged(sites: list[str], n: int, one: Findings, other: Findings) -> Findings:
    in_order = sorted(one[1] + other[1], key=lambda each: (sites.index(each.site), each.row))
    return one[0] + other[0], worst_of(in_order, n)


def _with_header(blocks: Iterable[str]) -> Iterable[str]:
    return (text.removesuffix("\n") for text in chain([HEADER_LINE], blocks))  # Spark adds it
