"""site.toml: the table on offer, the policy, and who may ask. Only the site's operator writes it."""

import logging
import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from protocol.errors import InputError
from protocol.keys import CoordinatorCard
from protocol.limits import DEFAULT_EPSILON, DEFAULT_MIN_GROUP, LEAST_EPSILON, MOST_EPSILON
from protocol.messages.base import Count
from protocol.messages.columns import Separator, TableOptions, match_key
from protocol.settings import Address, Name, Versioned, read_settings

SITE_FILE, SCHEMA_FILE = "site.toml", "schema.toml"
log = logging.getLogger("farflung.site")


class SiteSettings(Versioned):
    name: Name
    listen: Address | None = None
    dial: Address | None = None
    coordinators: tuple[CoordinatorCard, ...] = ()

    epsilon: Annotated[float, Field(ge=LEAST_EPSILON, le=MOST_EPSILON, strict=True)] = DEFAULT_EPSILON
    min_group: Annotated[int, Field(ge=1, lt=1 << 62, strict=True)] = DEFAULT_MIN_GROUP
    allow_rows: Annotated[int, Field(ge=0, lt=1 << 62, strict=True)] = 0

    data: str  # a file, or a database's URL
    query: str | None = None
    password_file: Path | None = None
    site_column: str | None = None  # where `data` holds several sites' rows,
    site_value: str | None = None  # this site's are those with this value
    incoming: str | None = None  # the rows that `score` reads, if they are not those of `data`
    incoming_query: str | None = None
    columns: tuple[str, ...]
    id: str | None = None
    person: str | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    sheet: str | None = None
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    number: tuple[str, ...] = ()
    negative: Literal["DR", "CR"] | None = None
    separator: Separator | None = None
    encoding: str | None = None
    skip_lines: Count | None = None
    header_rows: Count | None = None
    footer_rows: Count | None = None

    schema_file: Path | None = None  # the settings of version 0.1 name none
    key_file: Path = Path("site.key")
    ledger: Path = Path("ledger.jsonl")
    worklists: Path = Path("worklists")
    max_jobs: Annotated[int, Field(ge=1, le=1000)] = 8
    job_expiry: Annotated[float, Field(gt=0)] = 60  # seconds after its coordinator's link has gone

    @model_validator(mode="after")
    def _one_direction(self) -> Self:
        if (self.listen is None) == (self.dial is None):
            raise ValueError("give either `listen` or `dial`")
        return self

    @model_validator(mode="after")
    def _ignored_stays_in(self) -> Self:
        offered = {match_key(name): "columns" for name in self.columns} | {match_key(self.id or ""): "id"}
        for name in self.ignore:
            if setting := offered.get(match_key(name)):
                raise ValueError(f"{name!r} is in both `ignore` and `{setting}`. Take it out of one")
        return self

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.site_column is None) != (self.site_value is None):
            raise ValueError("give both `site_column` and `site_value`, or neither")
        return self

    @property
    def schema_path(self) -> Path:
        return self.schema_file or self.ledger.with_name(SCHEMA_FILE)

    @property
    def state_path(self) -> Path:
        return self.ledger.with_name(f"{self.ledger.stem}.state")

    @property
    def memory_path(self) -> Path:
        return self.ledger.with_name(f"{self.ledger.stem}.listed")

    @property
    def has_incoming(self) -> bool:
        return bool(self.incoming or self.incoming_query)

    def source(self, incoming: bool = False) -> object:
        """What `read_table` reads: the table that is published, or that of the incoming rows."""
        from site_node.tables.formats.database import queried
        from site_node.tables.split import SiteRows, Split

        where, query = (
            (self.incoming or self.data, self.incoming_query) if incoming else (self.data, self.query)
        )
        source = queried(where, query, self.password_file)
        if query and isinstance(source, str):
            raise InputError(f"{where} is no database, and a query needs one")
        return (
            SiteRows(Split(source, self.site_column), self.site_value or "") if self.site_column else source
        )

    @property
    def reading(self) -> TableOptions:
        return TableOptions(**{name: getattr(self, name) for name in _READING})

    def coordinator_named_by(self, key: str) -> str | None:
        return next((card.name for card in self.coordinators if card.key == key), None)


_READING = TableOptions.model_fields.keys() & SiteSettings.model_fields.keys()
_PATHS = ("data", "incoming", "password_file", "schema_file", "key_file", "ledger", "worklists")


def site_file(path: Path) -> Path:
    """A site may be named by its folder."""
    return path / SITE_FILE if path.is_dir() else path


def read_site(path: Path) -> SiteSettings:
    """The settings, with each path taken from the folder of site.toml."""
    settings, folder = read_settings(SiteSettings, path), path.absolute().parent
    paths = {name: value for name in _PATHS if (value := getattr(settings, name)) and "://" not in str(value)}
    return settings.model_copy(update={name: type(value)(folder / value) for name, value in paths.items()})


def stamp(path: Path | str) -> tuple[int, ...]:
    """Differs once a file has been written, replaced or removed."""
    try:
        found = os.stat(path)
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


class LiveSettings:
    """site.toml as it is now, so that a lowered cap or a revoked key needs no restart."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._known = stamp(path), read_site(path)

    def __call__(self) -> SiteSettings:
        known, settings = self._known
        if (now := stamp(self._path)) != known:
            try:
                settings = read_site(self._path)
                log.info("read the changed %s", self._path)
            except InputError as error:
                # The broken edit may have been meant to revoke a key.
                settings = settings.model_copy(update={"coordinators": ()})
                log.error("%s. No coordinator is served until it is mended", error)
            self._known = now, settings
        return settings
