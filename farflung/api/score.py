"""`farflung.score`: count each site's flagged rows, and list the worst with their reasons."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Unpack

from coordinator.score import SiteCounts, score_at_sites
from coordinator.sites import Job, Progress, Sites, Traffic, check_progress, silent
from farflung.api.model import Model, load
from farflung.api.sources import as_sites, table_options
from farflung.api.table_arguments import TableArguments
from farflung.api.tabular import Tabular
from farflung.backends.embedded import EmbeddedSites
from farflung.backends.spark import on_spark
from protocol.errors import InputError
from protocol.listing import some_of
from protocol.messages.base import FEW
from protocol.messages.columns import TableOptions
from site_node.output.whole_files import replacing
from site_node.output.wording import reasons_text
from site_node.output.worklist import HEADER_LINE, all_lines
from site_node.scoring.features import missing_cells
from site_node.scoring.scorer import FlaggedRow

Output = str | os.PathLike[str] | None


@dataclass(frozen=True, eq=False)
class ScoreResult(Tabular):
    """As a table: the worst flagged rows. Site daemons keep their rows, so there it is the counts by site."""

    fields = ("rank", "site", "row", "id", "score", "reasons")

    counts: dict[str, SiteCounts]
    worst: list[FlaggedRow]
    model: Model = field(repr=False)
    left_out: list[str] = field(default_factory=list)
    traffic: dict[str, Traffic] = field(default_factory=dict, repr=False)
    one_owner: bool = True

    def caption(self) -> str:
        rows = total_text(each.rows for each in self.counts.values())
        flagged = total_text(each.flagged for each in self.counts.values())
        text = f"Flagged {flagged} of {rows} rows at {len(self.counts)} site{'s' * (len(self.counts) != 1)}."
        if self.left_out:
            text += f" The job went on without site {', '.join(self.left_out)}."
        return text if self.one_owner else f"{text} Each site keeps its own worklist."

    def remarks(self) -> list[str]:
        """A missing cell takes the mean, so a column that has gone empty would pass for an all-clear."""
        remarks = []
        for site, each in self.counts.items():
            gaps = [
                f"{name} ({'all' if count == each.rows else 'a few' if count == FEW else f'{count:,}'})"
                for name, count in sorted(each.missing.items(), key=lambda gap: (-gap[1], gap[0]))
            ]
            if gaps:
                remarks.append(f"Missing cells at {site}, given the mean: {some_of(gaps)}.")
        return remarks

    def records(self) -> list[dict[str, Any]]:
        if not self.one_owner:
            return self.site_records()
        return [
            dict(zip(self.fields, (rank, r.site, r.row, r.id, r.score, reasons_text(r.reasons)), strict=True))
            for rank, r in enumerate(self.worst, 1)
        ]

    def site_records(self) -> list[dict[str, Any]]:
        words = {FEW: "few", None: "withheld"}
        return [
            {
                "site": name,
                "rows": words.get(each.rows, each.rows),
                "flagged": words.get(each.flagged, each.flagged),
                "worklist": each.worklist,
            }
            for name, each in self.counts.items()
        ]

    def as_dict(self) -> dict[str, Any]:
        return {
            "sites": self.site_records(),
            "worst": [{"rank": rank, **each.as_dict()} for rank, each in enumerate(self.worst, 1)],
            "missing": {
                site: {name: "few" if count == FEW else count for name, count in each.missing.items()}
                for site, each in self.counts.items()
            },
            "left_out": self.left_out,
            "traffic": {name: each.as_dict() for name, each in self.traffic.items()},
        }


def score(
    model: Model | str | os.PathLike[str],
    sources: Any,
    *,
    n: int = 20,
    output: Output = None,
    spark: str | None = None,
    progress: Progress = silent,
    **table: Unpack[TableArguments],
) -> ScoreResult:
    """Score every row of `sources`, a chunk at a time, and list the `n` worst flagged rows with reasons.

    `output` names a CSV file for every row's score. Site daemons write worklists of their own and return
    counts, so for them it receives the counts. `sources` and `table` are as in `farflung.fit`. For the
    scores as an array, call `model.score`.
    """
    if not isinstance(n, int) or n < 0:
        raise InputError(f"n must be a whole number, 0 or more, not {n!r}.")
    check_progress(progress)
    model = model if isinstance(model, Model) else load(model)
    options = table_options(**table)
    with as_sites(sources, spark=spark) as sites:
        if isinstance(sites, EmbeddedSites):
            return _score_here(model, sites, options, output, n, progress)
        progress("scoring at the sites")
        if on_spark(sites):
            from farflung.backends.spark.score import score_on_spark

            return score_on_spark(model, sites, options, output, n)
        result = _score_at_daemons(model, sites, options)
    if output is not None:
        result.to_csv(output)
    return result


def worst_of(rows: Iterable[FlaggedRow], n: int) -> list[FlaggedRow]:
    """Of rows with equal scores, the earlier comes first."""
    return sorted(rows, key=lambda row: -row.score)[:n]


def _score_here(
    model: Model, sites: EmbeddedSites, options: TableOptions, output: Output, n: int, progress: Progress
) -> ScoreResult:
    counts: dict[str, SiteCounts] = {}
    worst: list[FlaggedRow] = []
    with _writer(output) as writer:
        for site, source in sites.sources.items():
            rows = flagged = 0
            missing: Counter[str] = Counter()
            for chunk in model.chunks(source, options, site):
                scores = model.scorer.scores(chunk)
                explained = list(model.scorer.flagged(chunk, scores, site, rows, None if writer else n))
                if writer:
                    writer.write(all_lines(chunk, scores, explained, site, rows))
                worst = worst_of([*worst, *explained[:n]], n)
                rows, flagged = rows + len(chunk), flagged + int((scores > 1).sum())
                missing += missing_cells(chunk, model.stored.space)
                progress(f"{site}: {rows:,} rows scored, {flagged:,} flagged")
            counts[site] = SiteCounts(rows, flagged, missing=dict(missing))
    return ScoreResult(counts, worst, model)


def _score_at_daemons(model: Model, sites: Sites, options: TableOptions) -> ScoreResult:
    def run(job: Job) -> ScoreResult:
        counts = score_at_sites(job, model.stored, model.reading_options(options))
        return ScoreResult(counts, [], model, list(sites.left_out), dict(job.traffic), one_owner=False)

    return sites.run(run)


@contextmanager
def _writer(output: Output) -> Iterator[Any]:
    if output is None:
        yield None
        return
    with replacing(output) as file:
        file.write(HEADER_LINE)
        yield file


def total_text(counts: Iterable[int | None]) -> str:
    """The sum of counts, some of which may be FEW or withheld."""
    stated = list(counts)
    total = sum(count for count in stated if count and count > 0)
    if not {FEW, None} & set(stated):
        return f"{total:,}"
    if not total:
        return "an unstated number" if None in stated else "a few"
    return f"at least {total + stated.count(FEW):,}"
