"""Writes the settings, keys and cards of a cluster and its sites. Nothing is ever written over."""

import socket
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from coordinator.network.settings import CLUSTER_FILE, ClusterSettings
from farflung.admin.remarks import remarks_on, repeats
from farflung.api.sources import site_column, with_query
from protocol.errors import InputError
from protocol.keys import CoordinatorCard, KeyPair, SiteCard
from protocol.limits import DEFAULT_EPSILON, DEFAULT_MIN_GROUP
from protocol.listing import some_of
from protocol.messages.columns import TableOptions, match_key
from protocol.settings import Settings, checked, read_settings
from site_node.daemon.schema_file import SchemaFile, drafted
from site_node.settings import SCHEMA_FILE, SITE_FILE, SiteSettings
from site_node.tables.declared import column_as_text
from site_node.tables.formats.database import Query
from site_node.tables.frames.frame_index import UNNAMED
from site_node.tables.looks.identifiers import named_as_id, number_look
from site_node.tables.read import read_table, site_name
from site_node.tables.split import SiteRows, Split
from site_node.tables.table import Table

COORDINATOR_CARD = "coordinator.card"
SITE_CARD = "site.card"
_PASSWORD_FILE = "database.password"

_NOTES = {
    "timeout": "A site that stays dead or frozen is named within this many seconds.",
    "deadline": "The most seconds that a busy site may take over one request.",
    "listen": "The address to bind. Coordinators may reach it under another name.",
    "dial": "The coordinator's address. This site opens no port.",
    "epsilon": "The privacy level, for the life of the site. Lower is more private, and less accurate.",
    "min_group": "The fewest rows that are published, or that share a value which a draft schema names.",
    "allow_rows": "The most distinct rows that may ever leave as they are. 0 refuses `top`.",
    "data": "Read at the start, and again between jobs if it has changed.",
    "columns": "The columns on offer. Check them: no job sees any other.",
    "id": "Tells new rows from published ones. Ids leave only with the final outliers of `top`.",
    "person": "All rows with one value in this column share one row's privacy.",
    "incoming": "The rows that `score` reads. They are not published.",
    "coordinators": "Who may ask. To revoke a key, delete its block; that takes effect at once.",
}


@dataclass(frozen=True)
class SiteTerms:
    """What a new site offers of its table."""

    allow_rows: int = 0
    min_group: int = DEFAULT_MIN_GROUP
    options: TableOptions = field(default_factory=TableOptions)
    epsilon: float = DEFAULT_EPSILON
    person: str | None = None
    query: str | None = None
    password_file: Path | None = None
    site_column: str | None = None
    incoming: str | None = None
    incoming_query: str | None = None


@dataclass(frozen=True)
class NewSite:
    """A site whose settings have been checked, and not yet written."""

    folder: Path
    settings: dict[str, Any]
    keys: KeyPair
    card: SiteCard
    schema: SchemaFile
    remarks: list[str]  # for its operator
    password: str | None = field(default=None, repr=False)  # one that came in the database's URL

    def write(self) -> Path:
        with _writing(self.folder):
            self.keys.save(self.folder / "site.key")
            self.schema.write(self.folder / SCHEMA_FILE)
            if self.password:
                (self.folder / _PASSWORD_FILE).touch(0o600, exist_ok=False)
                (self.folder / _PASSWORD_FILE).write_text(self.password, encoding="utf-8")
            (self.folder / SITE_FILE).write_text(_toml(self.settings), encoding="utf-8")
            (self.folder / SITE_CARD).write_text(card_text(self.card), encoding="utf-8")
        return self.folder / SITE_FILE


def plan_site(
    folder: Path,
    data: Path | str,
    offer: SiteTerms,
    coordinators: Sequence[CoordinatorCard],
    **card: str | None,
) -> NewSite:
    """A site on its own, whose table must have every column that the offer ignores."""
    rows, name = None, card.get("name")
    if offer.site_column:
        found = _split(data, offer)
        if (rows := {match_key(each.site): each for each in found}.get(match_key(name or ""))) is None:
            values = some_of([each.site for each in found])
            raise InputError(f"with --site, give this site's value as --name. The table has {values}")
    site = _plan_site(folder, data, offer, coordinators, rows, **card)
    _require_ignored(offer, [site])
    return site


def _plan_site(
    folder: Path,
    data: Path | str,
    offer: SiteTerms,
    coordinators: Sequence[CoordinatorCard],
    rows: SiteRows | None,
    name: str | None = None,
    address: str | None = None,
    listen: str | None = None,
    dial: str | None = None,
) -> NewSite:
    """A site that coordinators dial at `address` and that binds `listen`, or one that dials `dial`."""
    _require_absent(folder / SITE_FILE, folder / "site.key")
    if (address is None) == (dial is None) or (dial and listen):
        raise InputError("give either --address, where the coordinator dials this site, or --dial")
    source = _source(data, offer)
    name, keys = name or _name_of(data, offer), KeyPair.generate()
    where = {"address": address} if address else {"listen": _to_bind(dial or "")}
    card = checked(SiteCard, {"name": name, "key": keys.public, **where}, f"site {name}")
    table = read_table(rows or source, offer.options)
    present = set(map(match_key, (*table.ignored, offer.options.id or "")))
    ignore = tuple(column for column in offer.options.ignore if match_key(column) in present)
    options = offer.options.model_copy(update={"id": _id_of(table, offer.options), "ignore": ignore})
    columns = [column for column in table.names if column != options.id]
    password = source.password if isinstance(source, Query) else None
    password_file = _PASSWORD_FILE if password else offer.password_file and _from(folder, offer.password_file)
    settings = {
        "version": 1,
        "name": name,
        **({"listen": listen or _to_bind(address)} if address else {"dial": dial}),
        "epsilon": offer.epsilon,
        "min_group": offer.min_group,
        "allow_rows": offer.allow_rows,
        "data": _from(folder, source if isinstance(source, Query) else data),
        "query": offer.query,
        "password_file": password_file,
        "site_column": offer.site_column,
        "site_value": rows and rows.site,
        "incoming": offer.incoming and _from(folder, offer.incoming),
        "incoming_query": offer.incoming_query,
        "schema_file": SCHEMA_FILE,
        "columns": columns,
        **options.model_dump(exclude_defaults=True),
        "person": offer.person,
        "coordinators": [each.model_dump() for each in coordinators],
    }
    settings = {key: value for key, value in settings.items() if value is not None}
    site = checked(SiteSettings, settings, f"site {name}")
    if offer.person and column_as_text(table, offer.person) is None:
        raise InputError(f"there is no column {offer.person!r} for --person. On offer are {some_of(columns)}")
    schema = drafted(site, {}, None, by_operator=True, table=table)
    return NewSite(folder, settings, keys, card, schema, remarks_on(site, schema, table), password)


def _source(data: Path | str, offer: SiteTerms) -> object:
    return with_query([data], {"query": offer.query, "password_file": offer.password_file})[0]


def _name_of(data: Path | str, offer: SiteTerms) -> str:
    source = _source(data, offer)
    return site_name(source.path if isinstance(source, Query) else data)


def _split(data: Path | str, offer: SiteTerms) -> list[SiteRows]:
    return list(Split(_source(data, offer), offer.site_column or "").sites(offer.options).values())


def _from(folder: Path, source: Query | Path | str) -> str:
    """As the site finds it, wherever its daemon is started."""
    if isinstance(source, Query) and not source.url.startswith("sqlite:"):
        return source.url
    path, home = Path(str(source)).expanduser().absolute(), folder.absolute()
    return str(path.relative_to(home) if path.is_relative_to(home) else path)


def init_cluster(
    folder: Path,
    files: Sequence[Path | str] = (),
    offer: SiteTerms | None = None,
    *,
    base_port: int = 7600,
    host: str = "127.0.0.1",
    bind: str | None = None,
    name: str = "coordinator",
    planned: Callable[[NewSite], None] = lambda _: None,
) -> Path:
    """Write cluster.toml, and a site for each file.

    A `base_port` of 0 picks free ports. `{site}` in `host` stands for a site's name.
    """
    offer = offer or SiteTerms()
    tables: list[tuple[str, Path | str, SiteRows | None]] = [(_name_of(f, offer), f, None) for f in files]
    if site_column({"site": offer.site_column}, len(files)):
        tables = [(rows.site, files[0], rows) for rows in _split(files[0], offer)]
    if dots := [site for site, _, _ in tables if not site.strip(".")]:
        raise InputError(f"{dots[0]!r} cannot name a site's folder. Give that site another name")
    ports = range(base_port, base_port + len(tables)) if base_port else _free_ports(len(tables))
    _require_absent(folder / CLUSTER_FILE, folder / "coordinator.key")
    keys = KeyPair.generate()
    card = checked(CoordinatorCard, {"name": name, "key": keys.public}, "the coordinator")
    sites = [
        _plan_site(
            folder / site,
            file,
            offer,
            [card],
            rows,
            site,
            address=f"{host.replace('{site}', site)}:{port}",
            listen=bind and f"{bind}:{port}",
        )
        for (site, file, rows), port in zip(tables, ports, strict=True)
    ]
    _require_ignored(offer, sites)
    settings = {"version": 1, "timeout": 15, "deadline": 3600, "sites": [_plain(site.card) for site in sites]}
    checked(ClusterSettings, settings, "each file's name names its site")
    for site in sites:
        site.write()
        planned(site)
    with _writing(folder):
        keys.save(folder / "coordinator.key")
        (folder / COORDINATOR_CARD).write_text(card_text(card), encoding="utf-8")
        (folder / CLUSTER_FILE).write_text(_toml(settings), encoding="utf-8")
    return folder / CLUSTER_FILE


def add_site(cluster: Path, card: SiteCard) -> None:
    """Append to cluster.toml, which keeps whatever its owner has written there."""
    read_settings(ClusterSettings, cluster)
    text = cluster.read_text(encoding="utf-8-sig") + _blocks("sites", [_plain(card)])
    try:
        checked(ClusterSettings, tomllib.loads(text), f"cannot add {card.name} to {cluster}")
    except tomllib.TOMLDecodeError:
        raise InputError(f"{cluster} must list its sites as [[sites]] blocks") from None
    with _writing(cluster.parent):
        cluster.write_text(text, encoding="utf-8")


def card_text(card: SiteCard | CoordinatorCard) -> str:
    return "# A farflung card. It is public: it holds no secret.\n" + tomli_w.dumps(_plain(card))


def _require_ignored(offer: SiteTerms, sites: Sequence[NewSite]) -> None:
    """A misspelt name would put on offer the very column that was meant to stay in."""
    found = {name for site in sites for name in site.settings.get("ignore", ())}
    if sites and (absent := [name for name in offer.options.ignore if name not in found]):
        raise InputError(
            f"there is no column {absent[0]!r} for --ignore, which takes one name each time. "
            f"On offer would be: {', '.join(sites[0].settings['columns'])}"
        )


def _id_of(table: Table, options: TableOptions) -> str | None:
    """Unless one is stated: a frame's named index, or the one column that its name makes an id."""
    if table.id_name and (options.id or table.id_name not in UNNAMED):
        return table.id_name
    numbers = dict(zip(table.number_names, table.numbers.T, strict=True))
    named = [name for name in table.names if named_as_id(name)]
    ids = [name for name in named if name not in numbers or number_look(name, numbers[name]) == "id"]
    if len(ids) > 1:  # transaction_id tells the rows apart, and customer_id does not
        ids = [name for name in ids if not repeats(table, name)]
    return ids[0] if len(ids) == 1 else None


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def _to_bind(address: str) -> str:
    """A loopback address as it is; otherwise its port, on every interface."""
    host, _, port = address.rpartition(":")
    if host == "localhost":
        return f"127.0.0.1:{port}"
    if host.startswith("127.") or host == "[::1]":
        return address
    # A name may stand for an address of either family, and `[::]` serves both.
    return f"0.0.0.0:{port}" if host.replace(".", "").isdigit() else f"[::]:{port}"


def _plain(card: Settings) -> dict[str, Any]:
    return card.model_dump(exclude_none=True)


def _toml(values: Mapping[str, Any]) -> str:
    parts = []
    for name, value in values.items():
        note = f"\n# {_NOTES[name]}\n" if name in _NOTES else ""
        is_blocks = name in ("sites", "coordinators")
        parts.append(note + (_blocks(name, value) if is_blocks else tomli_w.dumps({name: value})))
    return "".join(parts)


def _blocks(name: str, tables: Sequence[Mapping[str, Any]]) -> str:
    return "".join(f"\n[[{name}]]\n{tomli_w.dumps(table)}" for table in tables)


def _require_absent(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise InputError(f"{path} already exists, and keys are never written over. Choose another folder")


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"cannot write {error.filename or folder}: {error.strerror}") from None
