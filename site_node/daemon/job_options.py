"""What a job's table options may do at a daemon. Each refusal follows from the settings and the schema."""

from dataclasses import replace

import numpy as np

from protocol.errors import SiteRefused
from protocol.messages.columns import Describe, TableOptions, match_key
from protocol.messages.schema import DATES, FREE_TEXT, LOOKS, TOO_FEW
from site_node.daemon.source import Snapshot
from site_node.tables.declared import with_missing
from site_node.tables.table import Table

_FOR_JOBS = {"id", "ignore", "keep", "text", "number", "categories", "missing", "optional"}
_OPEN_TO_TOP = {TOO_FEW, DATES, FREE_TEXT, *LOOKS.values()}  # labels that other sites may measure


def check_options(request: Describe, snapshot: Snapshot) -> None:
    """Each of these could make the site offer other cells than its operator checked."""
    own, asked = snapshot.options, request.options
    if asked.id is not None and match_key(asked.id) != match_key(own.id or ""):
        pinned = f"its id column is {own.id}" if own.id else "it offers no id column"
        raise SiteRefused(f"{pinned}. Leave out --id, or ask its operator to set `id` in site.toml")
    for name in sorted(TableOptions.model_fields.keys() - _FOR_JOBS):
        if getattr(asked, name) not in (None, (), getattr(own, name)):
            raise SiteRefused(f"only its operator may set `{name}`, in site.toml")
    if request.job == "fit" and (missing := sorted(set(asked.missing) - set(own.missing))):
        raise SiteRefused(
            f"only its operator may say which cells are missing. Ask for {missing[0]!r} under `missing` in "
            "site.toml, and then for `farflung site renew` if it has published"
        )


def table_for(request: Describe, snapshot: Snapshot) -> Table:
    """The real rows under the options of a `top` or a `score`."""
    table, own, asked = snapshot.table, snapshot.options, request.options
    if missing := tuple(set(asked.missing) - set(own.missing)):
        table = with_missing(table, own.model_copy(update={"missing": missing}))
    ignore = set(map(match_key, asked.ignore))
    # A worklist stays here, and is of no use without its ids.
    ids = [table.id_name] if table.id_name and request.job == "top" else []
    ignored = tuple(name for name in (*table.names, *own.ignore, *ids) if match_key(name) in ignore)
    if table.id_name in ignored:
        table = replace(table, ids=None, id_name=None)
    table = replace(table.narrowed(name for name in table.names if name not in ignored), ignored=ignored)
    if request.job != "top":
        return table.with_columns(asked.optional)
    labels = {key: each for key, each in snapshot.schema.by_name.items() if each.kind == "label"}
    closed = {key for key, each in labels.items() if each.note not in _OPEN_TO_TOP}
    return _emptied(table, [name for name in table.names if match_key(name) in closed])


def _emptied(table: Table, names: list[str]) -> Table:
    if not names:
        return table
    rest = table.narrowed(name for name in table.names if name not in names)
    numbers = np.hstack([rest.numbers, np.full((len(table), len(names)), np.nan)])
    return replace(rest, names=table.names, number_names=(*rest.number_names, *names), numbers=numbers)
