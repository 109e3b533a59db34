"""The table on offer: read once, again when its file changes, and narrowed to the pinned columns."""

import threading
from collections.abc import Iterable
from dataclasses import replace

from protocol.errors import InputError, JobLost, SiteRefused
from protocol.messages.columns import TableOptions, match_key
from site_node.settings import SiteSettings, log, stamp
from site_node.tables.read import read_table
from site_node.tables.table import Table

_UNREADABLE = "its table cannot be read as site.toml describes it. The site's log has the details"
_FOR_JOBS = {
    "id",
    "ignore",
    "keep",
    "text",
    "categories",
    "missing",
    "optional",
}  # the other options are the operator's


class Snapshot:
    """One version of the table. A job holds on to it, whatever happens to the file."""

    def __init__(self, settings: SiteSettings) -> None:
        self.version = version_of(settings)
        self._settings = settings
        self._reread: dict[TableOptions, Table] = {}
        self.table = self._read(settings.reading)

    def for_job(self, asked: TableOptions, *, permits_top: bool, keep_ids: bool) -> Table:
        """The table under a job's options, as far as a coordinator may set them."""
        own = self._settings.reading
        _refuse_overrides(own, asked)
        missing = tuple(sorted(set(asked.missing) - set(own.missing)))
        if missing and not permits_top:
            # Blanking a chosen value and watching the summaries change would find single cells.
            raise SiteRefused(f"only its operator may say which cells are missing. Ask for {missing[0]!r} "
                              "under `missing` in site.toml")  # fmt: skip
        text = _among(self.table.number_names, asked.text)
        categories = _among(self.table.number_names, asked.categories)
        table = self.table
        if missing or text or categories:
            added = {"missing": own.missing + missing, "text": own.text + text, "categories": categories}
            table = self._read_with(own.model_copy(update=added))
        named = (*table.names, *own.ignore, *([table.id_name] if table.id_name and not keep_ids else []))
        ignored = _among(named, asked.ignore)
        if table.id_name in ignored:
            table = replace(table, ids=None, id_name=None)
        return replace(table.narrowed(name for name in table.names if name not in ignored), ignored=ignored)

    def _read_with(self, options: TableOptions) -> Table:
        table = self._reread.get(options)
        if table is None:
            table = self._read(options)
            self._reread = {options: table}  # one copy at most
        return table

    def _read(self, options: TableOptions) -> Table:
        settings = self._settings
        try:
            table = read_table(settings.data, options)
        except InputError as error:
            raise InputError(str(error), public=_UNREADABLE) from None
        if version_of(settings) != self.version:
            raise JobLost("its data file changed while it was being read")
        present = set(map(match_key, (*table.names, table.id_name or "")))
        if lacking := [name for name in settings.columns if match_key(name) not in present]:
            message = f"{settings.data} has no column {lacking[0]}, which `columns` in site.toml lists"
            raise InputError(message, public=_UNREADABLE)
        if absent := set(settings.ignore) - set(_among(settings.ignore, table.ignored)):
            # It may be a misspelling of a column that is meant to stay in.
            message = f"{settings.data} has no column {min(absent)}, which `ignore` in site.toml lists"
            raise InputError(message, public=_UNREADABLE)
        table = table.narrowed(_among(table.names, settings.columns))
        if settings.id is None:
            table = replace(table, ids=None, id_name=None)
        log.info("read %d rows and %d columns from %s", len(table), len(table.names), settings.data)
        return replace(table, source="its table", ignored=())  # errors that cross the wire name no path


class Source:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: Snapshot | None = None

    def snapshot(self, settings: SiteSettings) -> Snapshot:
        with self._lock:
            if self._latest is None or self._latest.version != version_of(settings):
                self._latest = None  # free it first
                self._latest = Snapshot(settings)
            return self._latest


def version_of(settings: SiteSettings) -> tuple[object, ...]:
    return stamp(settings.data), settings.data, settings.reading, settings.columns


def _refuse_overrides(own: TableOptions, asked: TableOptions) -> None:
    """Each of these could make the site offer other cells than its operator checked."""
    if asked.id is not None and match_key(asked.id) != match_key(own.id or ""):
        pinned = f"its id column is {own.id}" if own.id else "it offers no id column"
        raise SiteRefused(f"{pinned}. Leave out --id, or ask its operator to set `id` in site.toml")
    for name in sorted(TableOptions.model_fields.keys() - _FOR_JOBS):
        if getattr(asked, name) not in (None, (), getattr(own, name)):
            raise SiteRefused(f"only its operator may set `{name}`, in site.toml")


def _among(names: Iterable[str], wanted: Iterable[str]) -> tuple[str, ...]:
    keys = set(map(match_key, wanted))
    return tuple(name for name in names if match_key(name) in keys)
