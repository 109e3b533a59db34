"""Site half of `score`: the flagged rows go to a worklist that stays here, and only noisy counts leave."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from protocol.messages.base import Reply, Request
from protocol.messages.columns import Description, FeatureSpace, TableOptions, match_key
from protocol.messages.release import Release
from protocol.messages.schema import Declared
from protocol.messages.score import NoisyCount, Scored, ScoreRows
from protocol.messages.standing import Standing
from site_node.privacy.counts import Counts
from site_node.privacy.publisher import Publisher
from site_node.privacy.state import StateLost
from site_node.scoring.countable import barred, countable_scores
from site_node.tables.table import Table
from site_node.worklists.misfits import Misfits
from site_node.worklists.rare_values import rare_values
from site_node.worklists.writer import write_worklist


@dataclass(frozen=True)
class ScoreJob:
    """`table` holds the rows of `counts`, under the job's options."""

    options: TableOptions
    table: Table
    misfits: Misfits
    worklists: Path
    memory: Path
    counts: Counts
    publisher: Publisher | None  # None for incoming rows, of which no release speaks

    def answer(self, request: Request[Any]) -> Reply:
        if not isinstance(request, ScoreRows):
            return Description(rows=len(self.table), ignored=self.table.ignored, id=self.table.id_name)
        table, model = self.table, request.model
        misfits = {name: cells for name, cells in self.misfits.items() if name in table.names}
        rare = rare_values(table, schema := self.counts.rows.schema, model.space)
        scores, name = write_worklist(
            table, model, request.site, self.worklists, self.memory, request.run, misfits, rare
        )
        if barred(model, schema):
            scores = countable_scores(model, request.site, schema, table)
        counted, arrived, missing, standing = NoisyCount(rows=0, flagged=0, margin=0), None, {}, None
        try:
            counted, arrived = self.counts.flagged(request, scores > 1, self.options.missing)
            if self.publisher:
                release, standing = self.publisher.release()
                missing = _missing_shares(release, model.space)
        except StateLost as error:  # the worklist is written all the same
            standing = Standing(epsilon=self.counts.epsilon, advice=f"It counts no rows: {error}")
        return Scored(
            rows=len(table),
            counted=counted,
            arrived=arrived,
            missing=missing,
            worklist=name,
            standing=standing,
        )


def _missing_shares(release: Release, space: FeatureSpace) -> dict[str, float]:
    """From the profile, for the model's columns."""
    if not release.batches:
        return {}
    shares, rows = zip(*((each.profile.filled_shares, each.rows) for each in release.batches), strict=True)
    columns: list[Declared] = [*release.declared.numbers, *release.declared.categories]
    filled = np.average(shares, axis=0, weights=rows).clip(0, 1).tolist()
    by_key = {match_key(column.name): share for column, share in zip(columns, filled, strict=True)}
    gaps = {column.name: round(1 - by_key.get(match_key(column.name), 1), 6) for column in space.columns}
    return {name: share for name, share in gaps.items() if share}
