"""A file of rows that people have checked: plain ids, or the lines of an earlier list."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from protocol.errors import InputError
from protocol.messages.columns import TableOptions, match_key
from site_node.output.csv_cells import plain_cell
from site_node.tables.read import read_table
from site_node.tables.table import Table

NO_IDS = "Checked rows are known by their ids. Name the id column with --id."

_OF_A_LIST = ("site", "row", "flagged", "reasons")


class Line(NamedTuple):
    """Only a list's lines have more than an id."""

    id: str | None
    site: str | None = None
    row: str | None = None
    reasons: str | None = None


def read_lines(path: str | os.PathLike[str], id_name: str | None = None) -> list[Line]:
    """The rows that a file lists: under `id_name` or `id`, or else in its first column."""
    table = _read_ids(path, id_name)
    texts = {match_key(name): text for name, text in table.texts.items()} | {"id": table.ids}

    def cell(name: str, row: int) -> str | None:
        text = texts.get(name)
        return plain_cell(text.cell(row)) if text else None

    rows = [row for row in range(len(table)) if cell("flagged", row) != "0"]
    lines = [Line(*(cell(name, row) for name in Line._fields)) for row in rows]
    return [line for line in lines if line.id or line.row]


def _read_ids(path: str | os.PathLike[str], id_name: str | None) -> Table:
    for name in filter(None, (id_name, "id")):
        with suppress(InputError):
            return read_table(
                path, TableOptions(header=True, id=name, categories=_OF_A_LIST), only=_OF_A_LIST
            )
    table = read_table(path, TableOptions(header=False, id="c1"), only=())
    # A list's ranks must not pass for ids.
    if len(table) and table.ids and match_key(table.ids.cell(0) or "") in ("rank", "site", "row"):
        raise InputError(f"{path} looks like a list, but its column `id` is gone or cannot be read.")
    return table


@dataclass(frozen=True)
class Checked:
    """The ids to leave out of a list of files. Those under None are left out at any site."""

    ids: frozenset[tuple[str | None, str]] = field(default_factory=frozenset)

    @classmethod
    def of(
        cls,
        given: str | os.PathLike[str] | Iterable[object] | None,
        sites: Sequence[str],
        id_name: str | None,
    ) -> "Checked":
        if not isinstance(given, str | os.PathLike):
            return cls(frozenset((None, str(each)) for each in (() if given is None else given)))
        lines = read_lines(given, id_name)
        if lines and not any(line.id for line in lines):
            raise InputError(f"{given} holds no ids, and a row's place may have changed. List it with --id.")
        # A site is named by its file, which may have another name each month.
        same_sites = not {line.site for line in lines}.isdisjoint(sites)
        return cls(frozenset((line.site if same_sites else None, line.id) for line in lines if line.id))

    def has(self, site: str, id_: str | None) -> bool:
        return (site, id_) in self.ids or (None, id_) in self.ids

    def among(self, site: str, table: Table, rows: Iterable[int]) -> list[int]:
        if not self.ids or not len(table):
            return []
        if not (ids := table.ids):
            raise InputError(NO_IDS)
        return [row for row in rows if self.has(site, ids.cell(row))]
