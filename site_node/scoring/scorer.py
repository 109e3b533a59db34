"""Scores a table's rows by any model, and explains the flagged ones."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from anomaly_math.runtime.cores import in_pieces
from anomaly_math.runtime.kernel import Floats
from protocol.messages.columns import Reason
from protocol.messages.model import FederatedModel, SolvingSet
from site_node.scoring.features import encode_rows
from site_node.scoring.judges import ByCells, ByPoints
from site_node.tables.sampling import take_rows
from site_node.tables.table import Table

_BLOCK_CELLS = 1 << 17
_EXPLAINED_AT_ONCE = 256
_HIGHEST_SCORE = 1e300


@dataclass(frozen=True)
class FlaggedRow:
    """`row` counts the site's data rows from 0. `point` is the row in the model's feature space."""

    site: str
    row: int
    id: str | None
    score: float
    reasons: tuple[Reason, ...]
    point: Floats = field(repr=False, compare=False)
    labels: dict[str, str | None] = field(default_factory=dict, compare=False)

    def as_dict(self) -> dict[str, Any]:
        plain = {key: value for key, value in vars(self).items() if key != "point"}
        return plain | {"reasons": [reason.model_dump() for reason in self.reasons]}


class Scorer:
    """Rows of a `site` that the model knows are judged as that site's. Any other name counts as none."""

    def __init__(self, model: FederatedModel | SolvingSet) -> None:
        self.model, self.space, self.level = model, model.space, max(model.level, 1e-300)
        self._judges: dict[str | None, ByCells | ByPoints] = {}

    def scores(self, table: Table, site: str | None = None) -> Floats:
        """Finite, and above 1 for a flagged row."""
        judge = self._judge(site)
        some = list(blocks(table, judge.width))

        def piece(start: int, stop: int) -> Floats:
            with np.errstate(all="ignore"):
                return np.concatenate([judge.scores(block, self.level) for block in some[start:stop]])

        scores = np.concatenate(in_pieces(piece, len(some)))
        return np.asarray(np.fmin(scores, _HIGHEST_SCORE, out=scores))

    def flagged(
        self, table: Table, scores: Floats, site: str, first_row: int = 0, limit: int | None = None
    ) -> Iterator[FlaggedRow]:
        """The flagged rows of a chunk that starts at `first_row`, worst first."""
        rows, numbers = np.flatnonzero(scores > 1), table.row_numbers(first_row)
        rows = rows[np.argsort(-scores[rows], kind="stable")[:limit]]
        for start in range(0, len(rows), _EXPLAINED_AT_ONCE):
            some = rows[start : start + _EXPLAINED_AT_ONCE]
            points, explained = (
                encode_rows(take_rows(table, some), self.space),
                self._judge(site).reasons(table, some),
            )
            for row, point, reasons in zip(some.tolist(), points, explained, strict=True):
                id_ = table.ids.cell(row) if table.ids else None
                yield FlaggedRow(site, numbers[row], id_, float(scores[row]), reasons, point.copy())

    def _judge(self, site: str | None) -> ByCells | ByPoints:
        model = self.model
        if isinstance(model, SolvingSet) or model.neighbourhood is None:
            return self._judges.get(None) or self._judges.setdefault(None, ByPoints(model))
        member = model.member(site)
        if (key := member.site if member else None) not in self._judges:
            self._judges[key] = ByCells(model.neighbourhood, self.space, member)
        return self._judges[key]


def blocks(table: Table, width: int) -> Iterator[Table]:
    """A bounded number of rows at a time. An empty table has its columns checked too."""
    size = max(_BLOCK_CELLS // width, 256)
    for start in range(0, max(len(table), 1), size):
        yield take_rows(table, slice(start, start + size))
