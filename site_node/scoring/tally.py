"""Scores a table a chunk at a time, wherever the chunks are held, and adds up what they show."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from protocol.messages.model import FederatedModel, SolvingSet
from site_node.output.labels import label_columns, labels_of
from site_node.output.worklist import all_lines
from site_node.scoring.features import missing_cells
from site_node.scoring.scorer import FlaggedRow, Scorer
from site_node.tables.table import Table
from site_node.worklists.checked import Checked


@dataclass
class Tally:
    """Of one site. `checked` counts the flagged rows that are left out of `worst` for that reason."""

    rows: int = 0
    flagged: int = 0
    checked: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    worst: list[FlaggedRow] = field(default_factory=list)


Tallies = dict[str, Tally]  # by site


@dataclass(frozen=True)
class Scoring:
    model: FederatedModel | SolvingSet
    n: int  # how many of each site's worst rows to keep
    writing: bool = False  # a CSV line for every row
    ignored: Sequence[str] = ()  # columns that are no labels either
    checked: Checked = field(default_factory=Checked)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.model)

    def labels(self, table: Table) -> dict[str, str]:
        return label_columns(table, self.model.space, self.ignored)

    def chunk(
        self, site: str, table: Table, first_row: int, headings: Sequence[str] = ()
    ) -> tuple[Tallies, str]:
        """`headings` are those of the labels that the lines have room for."""
        scores = self.scorer.scores(table, site)
        flagged, numbers = np.flatnonzero(scores > 1), table.row_numbers(first_row)
        checked = {numbers[row] for row in self.checked.among(site, table, flagged.tolist())}
        limit, labels = None if self.writing else self.n + len(checked), self.labels(table)
        explained = [
            replace(each, labels=labels_of(table, labels, bisect_left(numbers, each.row)))
            for each in self.scorer.flagged(table, scores, site, first_row, limit)
        ]
        worst = [each for each in explained if each.row not in checked][: self.n]
        tally = Tally(len(table), len(flagged), len(checked), missing_cells(table, self.model.space), worst)
        lines = all_lines(table, scores, explained, site, first_row, headings) if self.writing else ""
        return {site: tally}, lines

    def merge(self, total: Tallies, more: Tallies) -> Tallies:
        """Adds to `total`. Of rows with equal scores, the earlier comes first."""
        for site, one in more.items():
            other = total.get(site, Tally())
            total[site] = Tally(
                other.rows + one.rows,
                other.flagged + one.flagged,
                other.checked + one.checked,
                other.missing + one.missing,
                sorted(other.worst + one.worst, key=lambda each: (-each.score, each.row))[: self.n],
            )
        return total
