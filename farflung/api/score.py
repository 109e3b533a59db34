"""`farflung.score`: count each site's flagged rows, and list the worst with their reasons."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Unpack

from coordinator.score import SiteCounts, score_at_sites
from coordinator.sites import Job, Progress, Traffic, check_progress, silent
from farflung.api.model import Model, load
from farflung.api.sources import as_sites, table_options
from farflung.api.table_arguments import TableArguments
from farflung.api.tabular import Tabular
from farflung.backends.owned import Output, OwnedSites
from protocol.errors import InputError
from protocol.listing import some_of
from protocol.messages.base import FEW
from site_node.output.wording import reasons_text
from site_node.scoring.scorer import FlaggedRow
from site_node.scoring.tally import Scoring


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

    def at_daemons(job: Job) -> ScoreResult:
        counts = score_at_sites(job, model.stored, model.reading_options(options))
        return ScoreResult(counts, [], model, list(sites.left_out), dict(job.traffic), one_owner=False)

    with as_sites(sources, spark=spark, table=table) as sites:
        progress("scoring at the sites")
        if isinstance(sites, OwnedSites):
            scoring = Scoring(model.stored, sites.names, n, writing=output is not None)
            chunks = partial(Model(model.stored, model.options).chunks, given=options)  # light, for Spark
            tally = sites.score(scoring, chunks, output, progress)
            counts = {s: SiteCounts(*tally.totals(s), missing=tally.missing(s)) for s in sites.names}
            return ScoreResult(counts, tally.worst, model)
        result = sites.run(at_daemons)
    if output is not None:
        result.to_csv(output)
    return result


def total_text(counts: Iterable[int | None]) -> str:
    """The sum of counts, some of which may be FEW or withheld."""
    stated = list(counts)
    total = sum(count for count in stated if count and count > 0)
    if not {FEW, None} & set(stated):
        return f"{total:,}"
    if not total:
        return "an unstated number" if None in stated else "a few"
    return f"at least {total + stated.count(FEW):,}"
