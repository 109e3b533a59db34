"""A job on a release. Its halves get the stand-in, and no way to reach a real row."""

from dataclasses import replace
from typing import Any

from protocol.errors import ProtocolError, SiteRefused
from protocol.messages.base import FEW, Reply, Request, few_if_small
from protocol.messages.columns import Describe, Description, TableOptions, match_key
from protocol.messages.release import Release, SendRelease
from protocol.messages.schema import Declared, DeclaredLabel, Schema
from protocol.messages.standing import Standing
from site_node.jobs.dispatch import SiteJob, answer
from site_node.stand_in.rows import stand_in
from site_node.tables.table import Table

_LARGEST_MIN_GROUP = 100  # the stand-in has the same number of rows, however many were published


class PublishedJob:
    """`offered` is the site's schema as it is now: what that has withdrawn is left out of the stand-in.

    `ignored` and `id_name` are columns that the site's settings keep out of the release.
    """

    def __init__(
        self,
        release: Release,
        min_group: int,
        offered: Schema | None = None,
        ignored: tuple[str, ...] = (),
        id_name: str | None = None,
    ) -> None:
        self.release, self._ignored, self._id_name = release, ignored, id_name
        self._schema = _still_offered(release.declared, offered or release.declared)
        self._job = SiteJob(self._load, min(min_group, _LARGEST_MIN_GROUP))
        self._job.keep(self._schema)

    def answer(self, request: Request[Any]) -> Reply:
        if isinstance(request, SendRelease):
            return self.release
        if request.needs_consent():
            raise ProtocolError("`top` needs real rows, and a release holds none")
        return self._describe(request) if isinstance(request, Describe) else answer(request, self._job)

    def _load(self, options: TableOptions) -> Table:
        ignore, table, schema = set(map(match_key, options.ignore)), stand_in(self.release), self._schema
        for name in options.keep:
            if (label := schema.by_name.get(match_key(name))) and label.kind == "label":
                raise SiteRefused(
                    f"it does not measure {name}. Ask its operator for `keep` in site.toml, "
                    "and then for `farflung site renew`"
                )
        named = (*(each.name for each in schema.columns), *self._ignored, *filter(None, [self._id_name]))
        ignored = tuple(name for name in named if match_key(name) in ignore)
        measured = schema.measured.keys() - ignore
        table = table.narrowed(name for name in table.names if match_key(name) in measured)
        labels = [each.name for each in schema.columns if each.kind == "label" and each.name not in ignored]
        id_name = None if self._id_name in ignored else self._id_name
        table, order = table.with_columns(labels), {key: place for place, key in enumerate(schema.by_name)}
        names = tuple(sorted(table.names, key=lambda name: order[match_key(name)]))
        return replace(table, names=names, ignored=ignored, id_name=id_name)

    def _describe(self, request: Describe) -> Description:
        """The stand-in's description, with counts in proportion to the rows published."""
        release = self.release
        if not release.rows:
            return Description(rows=FEW)
        found = answer(request, self._job)
        assert isinstance(found, Description)
        rows, least = release.rows, self._job.min_group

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
        date, epsilon = release.batches[-1].date, release.epsilon
        standing = epsilon and Standing(epsilon=epsilon, date=date, rows=rows, advice=release.advice)
        return found.model_copy(update={"rows": rows, "columns": columns, "standing": standing})


def _still_offered(published: Schema, now: Schema) -> Schema:
    was = published.by_name

    def column(key: str, offered: Declared) -> Declared:
        if offered.kind == "category" == was[key].kind:
            return was[key].model_copy(update={"values": offered.values})
        if offered.kind == "label" or was[key].kind in ("label", offered.kind):
            return offered if offered.kind == "label" else was[key]
        return DeclaredLabel(name=offered.name, note="published as another kind")

    return Schema(columns=tuple(column(key, each) for key, each in now.by_name.items() if key in was))
