"""Scoring a site's rows where they are. The worklist stays at the site, and counts leave."""

from protocol.messages.base import FEW, CountOrFew, Disclosure, Reply, Request
from protocol.messages.model import StoredModel


class Scored(Reply):
    """`flagged` is FEW if it is small. `ordinary`, the other rows, is too; then `flagged` is withheld."""

    flagged: CountOrFew | None
    ordinary: CountOrFew | None
    worklist: str  # the file's name in the site's worklist folder

    def disclosure(self) -> Disclosure:
        return Disclosure(counts=tuple(count for count in (self.flagged, self.ordinary) if count is not None))


class ScoreRows(Request[Scored]):
    """Follows `Describe(job="score")`."""

    reply_type = Scored
    model: StoredModel

    def check(self, reply: Scored) -> None:
        if None in (reply.flagged, reply.ordinary) and FEW not in (reply.flagged, reply.ordinary):
            raise ValueError("withheld a count without cause")
        if len(reply.worklist) > 200 or not reply.worklist.isprintable():
            raise ValueError("named its worklist wrongly")
