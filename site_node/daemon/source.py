"""The table on offer, read as its schema declares it: once, and again when it may have changed."""

import threading
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from protocol.errors import InputError, JobLost, SiteFailed
from protocol.messages.columns import match_key
from protocol.messages.schema import LOOKS, DeclaredLabel, Schema
from site_node.daemon.schema_file import SchemaFile, schema_for
from site_node.privacy.rows import RealRows
from site_node.settings import SiteSettings, log, stamp
from site_node.tables.declared import column_as_text, read_declared
from site_node.tables.formats.database import Unreachable
from site_node.tables.looks.identifiers import name_words
from site_node.tables.table import Table, Text

_UNREADABLE = "its table cannot be read as site.toml describes it. The site's log has the details"


class Snapshot:
    """One version of the table. A job holds on to it, whatever happens to the file."""

    def __init__(self, settings: SiteSettings, file: SchemaFile, incoming: bool = False) -> None:
        self.version = _version(settings, file, incoming)
        self.is_checked = file.checked
        self.schema = schema = offered(settings, file)
        source, person = settings.source(incoming), settings.person
        self.options = settings.reading.model_copy(update={"decimal": settings.decimal or file.decimal})
        numbers = {each.name: getattr(each, "unit", None) for each in schema.columns if _is_numeric(each)}
        texts = [each.name for each in schema.columns if not _is_numeric(each)]
        ignore = tuple(set(settings.ignore) - set(_among(settings.ignore, [person or ""])))
        options = self.options.model_copy(update={"ignore": ignore, "number": ()})
        table, self.misfits = read_declared(source, options, numbers, [*texts, *filter(None, [person])])
        if _version(settings, file, incoming) != self.version:
            raise JobLost("its data file changed while it was being read")
        if incoming and not len(table):
            table = _without_rows(list(numbers), texts)
        else:
            _require_columns(settings, table, source, () if incoming else settings.columns)
        log.info("read %d rows from %s", len(table), source)
        for column, cells in self.misfits.items():
            log.warning("%d cells of %s do not fit the schema, and are taken as missing", len(cells), column)
        persons = column_as_text(table, person) if person else None
        for setting, text in (("id", table.ids if settings.id else None), ("person", persons)):
            if text and (empty := int((text.codes < 0).sum())):
                log.warning(
                    "%d rows have an empty `%s`, so they are neither published nor counted", empty, setting
                )
        table = table.narrowed(_among(table.names, schema.by_name))
        if settings.id is None:
            table = replace(table, ids=None, id_name=None)
        self.table = replace(table, source="its table", ignored=())  # errors that cross the wire name no path
        # A frame's unnamed index counts the rows of one export, so it cannot tell which are new.
        counts_rows = name_words(table.id_name or "").startswith("unnamed ")
        known = replace(self.table, ids=None, id_name=None) if counts_rows else self.table
        reading = self.options.model_dump_json(include={"missing", "text", "decimal", "negative"})
        self.rows = RealRows(known, schema, persons, person, reading)


class Source:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: dict[bool, Snapshot] = {}

    def snapshot(self, settings: SiteSettings, incoming: bool = False) -> Snapshot:
        """Nothing shows that a query's rows have changed, so those are read each time."""
        with self._lock:
            try:
                file, latest = schema_for(settings), self._latest.pop(incoming, None)
                is_query = settings.query or (incoming and settings.incoming_query)
                if is_query or latest is None or latest.version != _version(settings, file, incoming):
                    del latest  # free it first
                    latest = Snapshot(settings, file, incoming)
            except Unreachable as error:
                log.error("%s", error)
                raise SiteFailed("it cannot reach its database. The site's log has the details") from None
            except InputError as error:
                raise InputError(str(error), public=_UNREADABLE) from None
            self._latest[incoming] = latest
            return latest


def offered(settings: SiteSettings, file: SchemaFile) -> Schema:
    """The declared columns that `columns` lists. The one that names persons is never measured."""
    listed, person = set(map(match_key, settings.columns)), match_key(settings.person or "")
    return Schema(
        columns=tuple(
            DeclaredLabel(name=each.name, note=LOOKS["id"]) if key == person else each
            for key, each in file.declared.by_name.items()
            if key in listed - {match_key(settings.id or "")}
        )
    )


def version_of(settings: SiteSettings, incoming: bool = False) -> tuple[object, ...]:
    path = settings.incoming if incoming and settings.incoming else settings.data
    chosen = settings.reading, settings.columns, settings.person, settings.site_column, settings.site_value
    return () if settings.query else stamp(path), path, settings.query, chosen


def _version(settings: SiteSettings, file: SchemaFile, incoming: bool) -> tuple[object, ...]:
    return version_of(settings, incoming), file.columns, file.decimal


def _is_numeric(column: object) -> bool:
    return getattr(column, "kind", "") == "number" or getattr(column, "numeric", False)


def _require_columns(settings: SiteSettings, table: Table, source: object, columns: Iterable[str]) -> None:
    """An absent name in `ignore` may be a misspelling of a column that is meant to stay in."""
    present = set(map(match_key, (*table.names, *table.ignored, table.id_name or "")))
    named = {"columns": columns, "ignore": settings.ignore if columns else (), "person": [settings.person]}
    for setting, names in named.items():
        if lacking := [name for name in names if name and match_key(name) not in present]:
            raise InputError(f"{source} has no column {lacking[0]}, which `{setting}` in site.toml lists")


def _without_rows(numbers: list[str], texts: list[str]) -> Table:
    empty = dict.fromkeys(texts, Text(np.empty(0, np.int32), ()))
    return Table("", (*numbers, *texts), tuple(numbers), np.empty((0, len(numbers))), empty)


def _among(names: Iterable[str], wanted: Iterable[str]) -> tuple[str, ...]:
    keys = set(map(match_key, wanted))
    return tuple(name for name in names if match_key(name) in keys)
