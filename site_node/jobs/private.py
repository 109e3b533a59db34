"""`fit` at a private site: real rows answer one noisy count, and the release answers all else."""

from functools import partial
from typing import Any

from protocol.messages.base import Reply, Request
from protocol.messages.columns import Description
from protocol.messages.fit import CountRealScores
from site_node.jobs.published import PublishedJob
from site_node.privacy.counts import Counts
from site_node.privacy.publisher import Publisher
from site_node.scoring.countable import countable_scores


class PrivateJob:
    def __init__(self, publisher: Publisher, ignored: tuple[str, ...], id_name: str | None) -> None:
        rows = publisher.rows
        release, self._standing = publisher.release()
        self._counts = Counts(rows, publisher.store, publisher.epsilon)
        self._published = PublishedJob(release, publisher.min_group, rows.schema, ignored, id_name)

    def answer(self, request: Request[Any]) -> Reply:
        if isinstance(request, CountRealScores):
            scores_of = partial(countable_scores, request.model, request.site, self._counts.rows.schema)
            return self._counts.histogram(request, scores_of)
        reply = self._published.answer(request)
        if not isinstance(reply, Description):
            return reply
        rows = reply.rows if len(self._counts.rows.table) else 0  # none, which is not "too few"
        return reply.model_copy(update={"standing": self._standing, "rows": rows})
