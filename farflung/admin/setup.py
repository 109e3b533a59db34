"""Writes the settings, keys and cards of a cluster and its sites. Nothing is ever written over."""

import socket
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from coordinator.network.settings import CLUSTER_FILE, ClusterSettings
from protocol.errors import InputError
from protocol.keys import CoordinatorCard, KeyPair, SiteCard
from protocol.limits import DEFAULT_MIN_GROUP
from protocol.messages.columns import TableOptions, match_key
from protocol.settings import Settings, checked, read_settings
from site_node.settings import SITE_FILE, SiteSettings
from site_node.tables.frame_index import UNNAMED
from site_node.tables.identifiers import named_as_id, number_look
from site_node.tables.read import read_table, site_name
from site_node.tables.table import Table

COORDINATOR_CARD = "coordinator.card"
SITE_CARD = "site.card"

_NOTES = {
    "timeout": "A site that stays dead or frozen is named within this many seconds.",
    "deadline": "The most seconds that a busy site may take over one request.",
    "listen": "The address to bind. Coordinators may reach it under another name.",
    "dial": "The coordinator's address. This site opens no port.",
    "min_group": "Each summary that leaves covers at least this many rows.",
    "allow_rows": "The most distinct rows that may ever leave as they are. 0 refuses `top`.",
    "data": "Read at the start, and again between jobs if it has changed.",
    "columns": "The columns on offer. Check them: no job sees any other.",
    "id": "Ids leave only with the final outliers of `top`.",
    "coordinators": "Who may ask. To revoke a key, delete its block; that takes effect at once.",
}


@dataclass(frozen=True)
class SiteTerms:
    """What a new site offers of its table."""

    allow_rows: int = 0
    min_group: int = DEFAULT_MIN_GROUP
    options: TableOptions = field(default_factory=TableOptions)


@dataclass(frozen=True)
class NewSite:
    """A site whose settings have been checked, and not yet written."""

    folder: Path
    settings: dict[str, Any]
    keys: KeyPair
    card: SiteCard

    def write(self) -> Path:
        with _writing(self.folder):
            self.keys.save(self.folder / "site.key")
            (self.folder / SITE_FILE).write_text(_toml(self.settings), encoding="utf-8")
            (self.folder / SITE_CARD).write_text(card_text(self.card), encoding="utf-8")
        return self.folder / SITE_FILE


def plan_site(
    folder: Path, data: Path, offer: SiteTerms, coordinators: Sequence[CoordinatorCard], **card: str | None
) -> NewSite:
    """A site on its own, whose table must have every column that the offer ignores."""
    site = _plan_site(folder, data, offer, coordinators, **card)
    _require_ignored(offer, [site])
    return site


def _plan_site(
    folder: Path,
    data: Path,
    offer: SiteTerms,
    coordinators: Sequence[CoordinatorCard],
    name: str | None = None,
    address: str | None = None,
    listen: str | None = None,
    dial: str | None = None,
) -> NewSite:
    """A site that coordinators dial at `address` and that binds `listen`, or one that dials `dial`."""
    _require_absent(folder / SITE_FILE, folder / "site.key")
    if (address is None) == (dial is None) or (dial and listen):
        raise InputError("give either --address, where the coordinator dials this site, or --dial")
    name, keys = name or site_name(data), KeyPair.generate()
    where = {"address": address} if address else {"listen": _to_bind(dial or "")}
    card = checked(SiteCard, {"name": name, "key": keys.public, **where}, f"site {name}")
    table = read_table(data, offer.options)
    present = set(map(match_key, (*table.ignored, offer.options.id or "")))
    ignore = tuple(column for column in offer.options.ignore if match_key(column) in present)
    options = offer.options.model_copy(update={"id": _id_of(table, offer.options), "ignore": ignore})
    data, home = data.absolute(), folder.absolute()
    settings = {
        "version": 1,
        "name": name,
        **({"listen": listen or _to_bind(address)} if address else {"dial": dial}),
        "min_group": offer.min_group,
        "allow_rows": offer.allow_rows,
        "data": str(data.relative_to(home) if data.is_relative_to(home) else data),
        "columns": [column for column in table.names if column != options.id],
        **options.model_dump(exclude_defaults=True, exclude={"keep"}),
        "coordinators": [each.model_dump() for each in coordinators],
    }
    checked(SiteSettings, settings, f"site {name}")
    return NewSite(folder, settings, keys, card)


def init_cluster(
    folder: Path,
    files: Sequence[Path] = (),
    offer: SiteTerms | None = None,
    *,
    base_port: int = 7600,
    host: str = "127.0.0.1",
    bind: str | None = None,
    name: str = "coordinator",
) -> Path:
    """Write cluster.toml, and a site for each file.

    A `base_port` of 0 picks free ports. `{site}` in `host` stands for a site's name.
    """
    offer = offer or SiteTerms()
    ports = range(base_port, base_port + len(files)) if base_port else _free_ports(len(files))
    _require_absent(folder / CLUSTER_FILE, folder / "coordinator.key")
    keys = KeyPair.generate()
    card = checked(CoordinatorCard, {"name": name, "key": keys.public}, "the coordinator")
    sites = [
        _plan_site(
            folder / site_name(file),
            file,
            offer,
            [card],
            address=f"{host.replace('{site}', site_name(file))}:{port}",
            listen=bind and f"{bind}:{port}",
        )
        for file, port in zip(files, ports, strict=True)
    ]
    _require_ignored(offer, sites)
    settings = {"version": 1, "timeout": 15, "deadline": 3600, "sites": [_plain(site.card) for site in sites]}
    checked(ClusterSettings, settings, "each file's name names its site")
    for site in sites:
        site.write()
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
