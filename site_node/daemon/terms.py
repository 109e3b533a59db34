"""The terms of an open job. A coordinator can hold a job open, so they must not outlast an edit."""

from contextlib import suppress

from protocol.errors import InputError, JobLost
from protocol.messages.schema import Schema
from site_node.daemon.schema_file import read_schema
from site_node.daemon.source import offered
from site_node.settings import SiteSettings, stamp

_SETTINGS = ("epsilon", "min_group", "columns", "id", "person", "site_column", "site_value")


class Terms:
    def __init__(self, settings: SiteSettings, schema: Schema) -> None:
        self._settings, self._schema = settings, schema
        self._stamp: tuple[int, ...] | None = None  # of the schema's file, when it last held this schema

    def require_unchanged(self, settings: SiteSettings) -> None:
        for name in _SETTINGS:
            if getattr(settings, name) != getattr(self._settings, name):
                raise JobLost(f"its {name} changed during the job")
        if (now := stamp(settings.schema_path)) != self._stamp:
            if not self._has_schema(settings):
                raise JobLost("its schema changed during the job")
            self._stamp = now

    def _has_schema(self, settings: SiteSettings) -> bool:
        with suppress(InputError):  # a broken edit may have been meant to take a column back
            file = read_schema(settings.schema_path)
            return file is not None and offered(settings, file) == self._schema
        return False
