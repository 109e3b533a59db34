"""Scores a site's table, and leaves the list for its staff: a CSV file and a page."""

import hashlib
import secrets
import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import cache
from itertools import islice
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from jinja2 import Template

from anomaly_math.runtime.kernel import Floats
from protocol import codec
from protocol.errors import InputError, SiteFailed
from protocol.messages.model import FederatedModel, SolvingSet
from site_node.output.durable import sync_folder
from site_node.output.filters import cell
from site_node.output.labels import label_columns, labels_of
from site_node.output.pages import environment
from site_node.output.whole_files import replacing
from site_node.output.wording import reasons_text
from site_node.output.worklist import HEADINGS, csv_line, flagged_cells
from site_node.scoring.features import missing_cells
from site_node.scoring.scorer import FlaggedRow, Scorer
from site_node.settings import log
from site_node.tables.table import Table
from site_node.worklists.memory import remembering
from site_node.worklists.misfits import Misfits, fitted
from site_node.worklists.prints import Prints
from site_node.worklists.rare_values import RareValue

_MOST_MISFITS = 20  # of a column, that get a line although their rows are not flagged


@dataclass(frozen=True, kw_only=True)
class ListedRow(FlaggedRow):
    new: int = 0
    first_seen: str | None = None
    remarks: str = ""


def write_worklist(
    table: Table,
    model: FederatedModel | SolvingSet,
    site: str,
    folder: Path,
    memory_file: Path,
    run: str = "",
    misfits: Misfits | None = None,
    rare: Mapping[int, RareValue] = MappingProxyType({}),
) -> tuple[Floats, str]:
    """Each row's score, which depends on that row and the model alone, and the CSV file's name.

    `run` is the same for each attempt at one job, and a later attempt replaces the earlier one's list.
    `misfits` are the cells that were already made missing when the table was read.
    The `rare` rows are listed too, though the model may not flag them.
    """
    started, scorer = datetime.now(UTC), Scorer(model)
    run = f"{hashlib.sha256(codec.encode(model)).hexdigest()[:8]}-{run or secrets.token_hex(6)}"
    table, found = fitted(table, model.space)
    misfits = {name: cells for name, cells in {**found, **(misfits or {})}.items() if cells}
    scores = scorer.scores(table, site)
    flagged, numbers = _flagged(scorer, table, scores, site), table.row_numbers()
    others = [at for at in rare if scores[at] <= 1]
    for at, row in zip(others, _unexplained(table, scores, site, others), strict=True):
        flagged.append(replace(row, score=rare[at].score, reasons=(rare[at].reason,)))
    flagged.sort(key=lambda row: -row.score)
    places = [bisect_left(numbers, each.row) for each in flagged]
    prints = Prints.of(table, model.space, np.array(places, np.int64))
    labels, remarks = label_columns(table, model.space), _remarks(misfits, set(places))

    def listed(row: FlaggedRow, at: int, new: bool = False, first_seen: str | None = None) -> ListedRow:
        fields: dict[str, Any] = vars(row) | {"labels": labels_of(table, labels, at)}
        return ListedRow(**fields, new=int(new), first_seen=first_seen, remarks=remarks.get(at, ""))

    others = sorted(remarks.keys() - set(places))
    unflagged = list(map(listed, _unexplained(table, scores, site, others), others))
    gaps = missing_cells(table, model.space).most_common()
    # The files come before the memory's commit, so a crash may call a row new twice, but never not at all.
    with _writing_to(folder, memory_file), remembering(memory_file) as memory:
        today = date.today().isoformat()
        entries = memory.note(site, prints, [reasons_text(each.reasons) for each in flagged], run, today)
        rows = [
            listed(row, at, entry.new_in == run, entry.first_seen)
            for row, at, entry in zip(flagged, places, entries, strict=True)
            if not entry.dismissed
        ]
        path = next(folder.glob(f"*-{run}.csv"), folder / f"worklist-{started:%Y-%m-%dT%H%M%SZ}-{run}.csv")
        facts = {"scored": len(table), "dismissed": len(flagged) - len(rows), "misfits": misfits}
        page = _page().render(
            facts, gaps=gaps, job="worklist", site=site, today=today, file=path.name, rows=rows
        )
        _write(path, _lines([*rows, *unflagged], list(labels)))
        _write(path.with_suffix(".html"), [page])
        sync_folder(folder)
    log.info("listed %d of %d rows in %s, %d new", len(rows), len(table), path, sum(r.new for r in rows))
    return scores, path.name


def _flagged(scorer: Scorer, table: Table, scores: Floats, site: str) -> list[FlaggedRow]:
    """Only flagged rows are explained, so an error here would tell the coordinator that there is one."""
    try:
        return list(scorer.flagged(table, scores, site))
    except Exception:
        log.exception("the model gives no reasons, so its worklist has none")
        rows = np.flatnonzero(scores > 1)
        return _unexplained(table, scores, site, rows[np.argsort(-scores[rows], kind="stable")].tolist())


def _unexplained(table: Table, scores: Floats, site: str, rows: Sequence[int]) -> list[FlaggedRow]:
    numbers, ids = table.row_numbers(), table.ids
    return [
        FlaggedRow(site, numbers[at], ids.cell(at) if ids else None, float(scores[at]), (), np.empty(0))
        for at in rows
    ]


@contextmanager
def _writing_to(folder: Path, memory_file: Path) -> Iterator[None]:
    """The path is for the site's log alone."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except (OSError, InputError, sqlite3.Error) as error:
        log.error(
            "cannot write to %s: %s", memory_file if isinstance(error, sqlite3.Error) else folder, error
        )
        raise SiteFailed("it cannot write its worklist. The site's log has the details") from None


def _remarks(misfits: Misfits, flagged: set[int]) -> dict[int, str]:
    remarks = defaultdict(list)
    for name, cells in misfits.items():
        for row in {*islice(cells, _MOST_MISFITS), *flagged.intersection(cells)}:
            remarks[row].append(f"{name} holds {cell(cells[row], 40)!r}, which was taken as missing")
    return {row: "; ".join(texts) for row, texts in remarks.items()}


def _lines(rows: Sequence[ListedRow], labels: Sequence[str]) -> list[str]:
    cells = ([*flagged_cells(r), r.new, r.first_seen, r.remarks, *r.labels.values()] for r in rows)
    return [csv_line([*HEADINGS, "new", "first_seen", "remarks", *labels]), *map(csv_line, cells)]


def _write(path: Path, texts: Sequence[str]) -> None:
    with replacing(path, binary=True) as file:
        file.writelines(text.encode(errors="replace") for text in texts)


@cache
def _page() -> Template:
    return environment("site_node.worklists").get_template("staff.html")
