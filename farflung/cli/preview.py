"""Prints `farflung site preview` for an operator."""

from collections import defaultdict
from typing import Any

from farflung.admin.preview import JobPreview, Preview
from farflung.cli.output import print_table, printable
from protocol.messages.base import FEW, Reply
from protocol.messages.columns import ColumnSummary, Description

_CONTENTS = {
    "Description": "the row count and column summaries",
    "LocalModel": "each group's centroid, radius and size; one covariance",
    "Comparison": "rounded counts of the rows on which models agree",
    "ScoreHistogram": "a histogram of scores",
    "Scored": "how many rows are flagged, and how many cells are missing",
    "Offers": "the places and bounds of the most isolated rows",
    "Rows": "rows as they are, without ids",
    "Nearest": "distances from candidates to rows that stay",
    "Explanations": "the final outliers' ids and reasons",
}


def print_preview(preview: Preview) -> None:
    settings, jobs = preview.settings, preview.jobs
    _say(f"Site {settings.name} holds {preview.rows:,} rows. Nothing left it for this preview.")
    _say(f"Who may ask: {', '.join(card.name for card in settings.coordinators) or 'no one'}")
    _say(f"Columns on offer: {', '.join(settings.columns)}")
    _say(f"Id column: {settings.id or 'none'}")

    _say(f"\nfit: summaries of at least {settings.min_group} rows each")
    _print_replies(jobs["fit"])
    for reply, _ in jobs["fit"].replies:
        if isinstance(reply, Description) and reply.columns:
            print()
            print_table([_column_record(column) for column in reply.columns])

    _say(f"\nscore: counts. The worklist stays in {settings.worklists}")
    _print_replies(jobs["score"])

    _say(f"\ntop: {_verdict(preview)}")
    _print_replies(jobs["top"])
    if result := jobs["top"].result:
        ids = " with their ids" if settings.id else ""
        _say(f"\nWith this site alone, these would leave{ids}. Other sites, n and k change the rows.")
        print_table([record | {"site": None, "local_weight": None} for record in result.records()])


def _verdict(preview: Preview) -> str:
    cap = preview.settings.allow_rows
    if not cap:
        return "refused, since allow_rows = 0. With consent it would send:"
    outcome = "permitted" if preview.permits_top else "it would stop at the cap"
    used = f"{preview.rows_sent:,} have left, and the cap is {cap:,}"
    return f"{outcome}. It needs {preview.new_rows:,} new rows; {used}"


def _print_replies(job: JobPreview) -> None:
    by_kind: defaultdict[str, list[tuple[Reply, int]]] = defaultdict(list)
    for reply, size in job.replies:
        by_kind[type(reply).__name__].append((reply, size))
    print_table([_reply_record(kind, replies) for kind, replies in by_kind.items() if kind != "Done"])
    if job.obstacle:
        _say(f"It goes no further: {job.obstacle}")


def _reply_record(kind: str, replies: list[tuple[Reply, int]]) -> dict[str, Any]:
    disclosures = [reply.disclosure() for reply, _ in replies]
    return {
        "sends": _CONTENTS.get(kind, kind),
        "smallest_count": min((n for each in disclosures for n in each.counts if n > 0), default=None),
        "rows": sum(len(each.rows) for each in disclosures) or None,
        "ids": sum(len(each.identified) for each in disclosures) or None,
        "distances": sum(each.distances for each in disclosures) or None,
        "bytes": sum(size for _, size in replies),
    }


def _column_record(column: ColumnSummary) -> dict[str, Any]:
    return {
        "column": column.name,
        "kind": column.kind,
        "mean": column.mean if column.count else None,
        "deviation": column.deviation if column.count else None,
        "missing": "few" if column.missing == FEW else column.missing,
        "categories_named": ", ".join(column.levels) or None,
    }


def _say(text: str) -> None:
    print(printable(text))
