"""Scoring a site's rows where they are. The worklist stays at the site, and counts leave."""

from typing import Annotated

from pydantic import Field

from protocol.limits import MAX_COLUMNS
from protocol.messages.base import FEW, CountOrFew, Disclosure, Reply, Request
from protocol.messages.model import StoredModel


class Scored(Reply):
    """How many rows are flagged, and how many are not. If one count is FEW, the other is withheld."""

    flagged: CountOrFew | None
    ordinary: CountOrFew | None
    missing: Annotated[dict[str, CountOrFew], Field(max_length=MAX_COLUMNS)]  # cells, by the model's columns
    worklist: Annotated[str, Field(max_length=200)]  # the file's name in the site's worklist folder

    def disclosure(self) -> Disclosure:
        counts = self.flagged, self.ordinary, *self.missing.values()
        return Disclosure(counts=tuple(count for count in counts if count is not None))


class ScoreRows(Request[Scored]):
    """Follows `Describe(job="score")`. `site` is the name to write in the worklist."""

    reply_type = Scored
    model: StoredModel
    site: Annotated[str, Field(max_length=200)]

    def check(self, reply: Scored) -> None:
        if None in (reply.flagged, reply.ordinary) and FEW not in (reply.flagged, reply.ordinary):
            raise ValueError("withheld a count without cause")
        if not reply.missing.keys() <= {column.name for column in self.model.space.columns}:
            raise ValueError("named a column that the model lacks")
