"""Scores a table a chunk at a time, wherever the chunks are held, and adds up what they show."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from protocol.messages.model import FederatedModel, SolvingSet
from site_node.output.worklist import all_lines
from site_node.scoring.features import missing_cells
from site_node.scoring.scorer import FlaggedRow, Scorer
from site_node.tables.table import Table


@dataclass(frozen=True)
class Tally:
    counts: Counter[tuple[str, ...]] = field(default_factory=Counter)  # by site, then by what is counted
    worst: list[FlaggedRow] = field(default_factory=list)

    def totals(self, site: str) -> tuple[int, int]:
        return self.counts[site, "rows"], self.counts[site, "flagged"]

    def missing(self, site: str) -> dict[str, int]:
        return {key[2]: count for key, count in self.counts.items() if key[:2] == (site, "missing")}


@dataclass(frozen=True)
class Scoring:
    model: FederatedModel | SolvingSet
    sites: Sequence[str]
    n: int | None  # how many of the worst rows to keep; None for all
    writing: bool = False  # a CSV line for every row

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.model)

    def chunk(self, site: str, table: Table, first_row: int = 0) -> tuple[Tally, str]:
        scores = self.scorer.scores(table)
        flagged = list(self.scorer.flagged(table, scores, site, first_row, None if self.writing else self.n))
        tally = Tally(worst=flagged[: self.n])
        tally.counts.update({(site, "rows"): len(table), (site, "flagged"): int((scores > 1).sum())})
        for name, count in missing_cells(table, self.model.space).items():
            tally.counts[site, "missing", name] = count
        return tally, all_lines(table, scores, flagged, site, first_row) if self.writing else ""

    def merge(self, one: Tally, other: Tally) -> Tally:
        """Of rows with equal scores, the earlier comes first."""
        rows = sorted(one.worst + other.worst, key=lambda r: (-r.score, self.sites.index(r.site), r.row))
        return Tally(one.counts + other.counts, rows[: self.n])
