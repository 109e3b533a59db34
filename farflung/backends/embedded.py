"""Sites inside this process. They have one owner, so nothing is refused, capped or recorded."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import numpy as np

from coordinator.sites import Job, Progress
from farflung.backends.owned import Chunks, Output, OwnedSites
from protocol import codec
from protocol.limits import DEFAULT_MIN_GROUP
from protocol.messages.base import ReplyT, Request
from protocol.messages.columns import TableOptions
from site_node.jobs.dispatch import SiteJob, answer
from site_node.jobs.memory import check_room_for_rows
from site_node.output.labels import label_columns, labels_of
from site_node.output.whole_files import CannotWrite, replacing
from site_node.output.worklist import HEADINGS, csv_line
from site_node.scoring.features import coded_rows
from site_node.scoring.tally import Scoring, Tallies
from site_node.tables.read import read_table
from site_node.tables.table import Table

POOLED = "all sites"


class EmbeddedSites(OwnedSites):
    """With `pool` off, `top` searches the sites one by one, as it must over daemons."""

    def __init__(
        self, sources: Mapping[str, Any], min_group: int = DEFAULT_MIN_GROUP, pool: bool = True
    ) -> None:
        self.sources, self.min_group, self.pool = dict(sources), min_group, pool
        self.names = list(sources)

    @contextmanager
    def job(self) -> Iterator[Job]:
        loaders: dict[str, Callable[[TableOptions], Table]] = {
            name: partial(read_table, source, name=name) for name, source in self.sources.items()
        }
        yield EmbeddedJob({name: SiteJob(load, self.min_group) for name, load in loaders.items()}, self.pool)

    def score(self, scoring: Scoring, chunks: Chunks, output: Output, progress: Progress) -> Tallies:
        tallies: Tallies = {}
        lines = self._lines(scoring, chunks, tallies, progress)
        try:
            if output is not None:
                with replacing(output) as file:
                    file.writelines(lines)
        except CannotWrite as error:
            deque(lines, maxlen=0)
            error.result = tallies
            raise
        deque(lines, maxlen=0)
        return tallies

    def _lines(self, scoring: Scoring, chunks: Chunks, tallies: Tallies, progress: Progress) -> Iterator[str]:
        """The lines have room for the first table's labels."""
        labels = None
        for site, source in self.sources.items():
            for chunk in chunks(source, name=site):
                if labels is None:
                    yield csv_line([*HEADINGS, *(labels := list(scoring.labels(chunk)))])
                found, lines = scoring.chunk(
                    site, chunk, tallies[site].rows if site in tallies else 0, labels
                )
                tally = scoring.merge(tallies, found)[site]
                progress(f"{site}: {tally.rows:,} rows scored, {tally.flagged:,} flagged")
                yield lines


class EmbeddedJob(Job):
    def __init__(self, sites: dict[str, SiteJob], one_owner: bool) -> None:
        super().__init__()
        self.sites, self.names, self.one_owner = sites, list(sites), one_owner

    def ask(self, requests: Mapping[str, Request[ReplyT]]) -> dict[str, ReplyT]:
        return {name: self.ask_one(name, request) for name, request in requests.items()}

    def ask_one(self, name: str, request: Request[ReplyT]) -> ReplyT:
        reply = cast(ReplyT, answer(request, self.sites[name]))
        request.check(reply)
        self.traffic[name].record(reply, len(codec.encode(reply)), len(codec.encode(request)))
        return reply

    def labels(self, site: str, rows: Sequence[int]) -> list[dict[str, str | None]]:
        table = self.sites[site].table
        columns = label_columns(table, self.sites[site].space)
        return [labels_of(table, columns, row) for row in rows]

    def regrouped(self) -> Job:
        """One table, because a row's bound from all rows is already its weight."""
        if len(self.sites) == 1 or not self.one_owner:
            return self
        sites = list(self.sites.values())
        whole = SiteJob(sites[0].load, sites[0].min_group)
        whole.keep(sites[0].space)
        ends = np.cumsum([len(site.table) for site in sites])
        check_room_for_rows(int(ends[-1]), len(whole.space.columns))
        points = np.empty((ends[-1], len(whole.space.columns)))
        for site, part in zip(sites, np.split(points, ends[:-1]), strict=True):
            site.hold(coded_rows(site.table, whole.space, out=part))
        whole.hold(points, np.concatenate([site.keys for site in sites]))
        job = EmbeddedJob({POOLED: whole}, one_owner=True)
        job.traffic = self.traffic
        return job
