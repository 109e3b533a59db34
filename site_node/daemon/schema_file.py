"""schema.toml: the declared columns, as the operator checks and edits them."""

import hashlib
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import tomli_w
from pydantic import field_validator

from protocol.errors import InputError
from protocol.messages.columns import match_key
from protocol.messages.schema import LOOKS, Declared, DeclaredCategory, DeclaredLabel, DeclaredNumber, Schema
from protocol.settings import Versioned, read_settings
from site_node.output.whole_files import replacing
from site_node.privacy.schema import draft_schema
from site_node.settings import SiteSettings, log
from site_node.tables.declared import column_as_text
from site_node.tables.read import read_table
from site_node.tables.table import Table

_KINDS: dict[str, type[Declared]] = {
    "number": DeclaredNumber,
    "category": DeclaredCategory,
    "label": DeclaredLabel,
}
_FIELDS = {field for kind in _KINDS.values() for field in kind.model_fields}
_HEADING = """\
# What this site declares about its columns. Coordinators may see all of it, so check it.
#   number    `centre` and `scale` are rough, and tell the noisy sums where to look.
#   category  Only `values` are ever named. Add or remove any.
#   label     No summary looks at it.
# A new draft keeps each column that you have edited. Delete its block to have it drafted again.

"""


class SchemaFile(Versioned):
    published: bool = False  # so that a site which has lost its ledger and its state still knows
    checked: bool = True  # False once a daemon has drafted a column by itself, and so named no value
    too_few_rows: bool = False  # to draft from, so it is drafted again when there are enough
    decimal: Literal[".", ","] | None = None
    columns: tuple[Declared, ...] = ()
    drafted: dict[str, str] = {}  # noqa: RUF012 (each column's checksum, by which an edit shows)

    @field_validator("columns", mode="before")
    @classmethod
    def _as_edited(cls, columns: Any) -> Any:
        return [_tidied(each) for each in columns] if isinstance(columns, list) else columns

    @property
    def declared(self) -> Schema:
        return Schema(columns=self.columns)

    def edited(self) -> dict[str, Declared]:
        columns = self.declared.by_name
        return {key: each for key, each in columns.items() if self.drafted.get(each.name) != _checksum(each)}

    def write(self, path: Path) -> None:
        values = self.model_dump(exclude_defaults=True, exclude={"columns", "drafted", "version"})
        with replacing(path) as file:
            file.write(_HEADING + tomli_w.dumps({"version": self.version} | values))
            for column in self.columns:
                block = {"name": column.name} | column.model_dump(exclude_none=True)
                file.write(
                    f"\n[[columns]]\n{tomli_w.dumps({k: v for k, v in block.items() if v is not False})}"
                )
            file.write("\n# Checksums of the draft, by which your edits are known.\n[drafted]\n")
            file.write(tomli_w.dumps(self.drafted))


def read_schema(path: Path) -> SchemaFile | None:
    return read_settings(SchemaFile, path) if path.exists() else None


def schema_for(settings: SiteSettings) -> SchemaFile:
    """The site's schema. What it lacks is drafted now, with no value named, since no one has checked it."""
    file = read_schema(path := settings.schema_path)
    if file is None and settings.schema_file:
        raise InputError(f"{path} is missing. Put it back, or draft another with `farflung site schema`")
    if file and not file.too_few_rows and not _lacking(settings, file):
        return file
    kept = {} if file is None else file.edited() if file.too_few_rows else file.declared.by_name
    new = drafted(settings, kept, file, by_operator=False)
    if new != file:
        new.write(path)
        log.warning("drafted %s, naming no category's values. Check it with `farflung site schema`", path)
    return new


def drafted(
    settings: SiteSettings,
    kept: Mapping[str, Declared],
    earlier: SchemaFile | None,
    *,
    by_operator: bool,
    table: Table | None = None,
) -> SchemaFile:
    """The columns in `kept` stay as they are. Only an operator's draft names values."""
    names = [name for name in settings.columns if match_key(name) not in kept]
    person = [settings.person] if settings.person else []
    if table is None:
        ignore = tuple(name for name in settings.ignore if name not in person)
        options = settings.reading.model_copy(update={"ignore": ignore})
        table = read_table(settings.source(), options, only=names + person)
    columns, checksums = dict(kept), dict(earlier.drafted if earlier else {})
    wanted = set(map(match_key, names))
    lacking = table.narrowed(name for name in table.names if match_key(name) in wanted)
    persons = column_as_text(table, settings.person) if settings.person else None
    for column in draft_schema(lacking, settings.min_group, persons, settings.keep).columns:
        if match_key(column.name) == match_key(settings.person or ""):
            column = DeclaredLabel(name=column.name, note=LOOKS["id"])
        elif column.kind == "category" and not by_operator:
            column = DeclaredCategory(name=column.name)
        columns[match_key(column.name)], checksums[column.name] = column, _checksum(column)
    ordered = [
        columns[key] for key in dict.fromkeys([*map(match_key, settings.columns), *kept]) if key in columns
    ]
    return SchemaFile(
        published=bool(earlier and earlier.published),
        checked=by_operator
        or (earlier is not None and earlier.checked and earlier.columns == tuple(ordered)),
        too_few_rows=len(table) < settings.min_group and (earlier is None or earlier.too_few_rows),
        decimal=table.decimal or (earlier.decimal if earlier else None),
        columns=tuple(ordered),
        drafted={each.name: checksums.get(each.name, "") for each in ordered},
    )


def mark_published(path: Path) -> None:
    """Adds a line, which leaves the operator's comments as they are. The ledger is the first witness."""
    with suppress(OSError, ValueError):
        text = path.read_text(encoding="utf-8-sig")
        if "published" not in tomllib.loads(text):
            with replacing(path) as file:
                file.write(f"published = true\n{text}")


def _lacking(settings: SiteSettings, file: SchemaFile) -> set[str]:
    return (
        set(map(match_key, settings.columns)) - file.declared.by_name.keys() - {match_key(settings.id or "")}
    )


def _tidied(block: Any) -> Any:
    """Changing `kind` is enough: the other kinds' fields are dropped. A value may be written as a number."""
    if not isinstance(block, dict) or (kind := _KINDS.get(str(block.get("kind")))) is None:
        return block
    block = {name: value for name, value in block.items() if name in kind.model_fields or name not in _FIELDS}
    if isinstance(values := block.get("values"), list):
        block["values"] = [str(each).lower() if isinstance(each, bool) else str(each) for each in values]
    return block


def _checksum(column: Declared) -> str:
    return hashlib.sha256(column.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:8]
