"""A job at a private site. Its halves get the release and the stand-in, and no way to reach a real row."""

from dataclasses import replace
from typing import Any

from protocol.errors import ProtocolError, SiteRefused
from protocol.messages.base import FEW, Reply, Request, few_if_small
from protocol.messages.columns import Describe, Description, TableOptions, match_key
from protocol.messages.release import Release, SendRelease
from site_node.jobs.dispatch import SiteJob, answer
from site_node.stand_in.rows import stand_in
from site_node.tables.table import Table


class PublishedJob:
    def __init__(self, release: Release, min_group: int) -> None:
        self.release = release
        self._job = SiteJob(self._load, min_group)

    def answer(self, request: Request[Any]) -> Reply:
        if isinstance(request, SendRelease):
            return self.release
        if request.needs_consent():
            raise ProtocolError("`top` needs real rows, and a release holds none")
        return self._describe(request) if isinstance(request, Describe) else answer(request, self._job)

    def _load(self, options: TableOptions) -> Table:
        ignored = set(map(match_key, options.ignore))
        for name in options.text:
            if match_key(name) in {match_key(each.name) for each in self.release.declared.numbers} - ignored:
                raise SiteRefused(f"it published {name} as numbers. Ask its operator for `text` in site.toml")
        table = stand_in(self.release)
        kept = table.narrowed(name for name in table.names if match_key(name) not in ignored)
        return replace(kept, ignored=tuple(name for name in table.names if name not in kept.names))

    def _describe(self, request: Describe) -> Description:
        """The stand-in's description, with counts in proportion to the rows published."""
        if not self.release.rows:
            return Description(rows=FEW)
        found = answer(request, self._job)
        assert isinstance(found, Description)
        rows, least = self.release.rows, self._job.min_group

        def scaled(count: int) -> int:
            return count if count == FEW else round(count * rows / found.rows)

        columns = tuple(
            each.model_copy(
                update={
                    "count": scaled(each.count),
                    "missing": few_if_small(scaled(each.missing), least),
                    "unnamed": few_if_small(scaled(each.unnamed), least),
                    "levels": {level: max(scaled(count), least) for level, count in each.levels.items()},
                }
            )
            for each in found.columns
        )
        return found.model_copy(update={"rows": rows, "columns": columns})
