"""Prints `farflung site preview` for an operator."""

import textwrap
from collections import defaultdict
from typing import Any

from farflung.admin.preview import JobPreview, Preview
from farflung.cli.output import print_table, printable
from farflung.cli.publishing import print_standing, schema_records
from protocol import codec
from protocol.messages.base import Reply
from protocol.messages.columns import ColumnSummary, Describe, Description, TableOptions
from site_node.jobs.published import PublishedJob
from site_node.privacy.counts import QUESTIONS

_OUTSIDE = """\
Outside that promise:
  the schema above; how many rows there are, and when they come and go; the times of messages;
  `top`, if you permit it; what version 0.1 sent; the same rows published elsewhere or from a backup"""
_CONTENTS = {
    "Description": "the row count and column summaries",
    "Offers": "rough weights of the most isolated rows",
    "Rows": "rows as they are, without ids",
    "Nearest": "blurred distances from candidates to rows that stay",
    "Nearer": "how many rows lie within some distances of the finalists",
    "Sums": "sums of the finalists' distances, and exact ones to exposed rows",
    "Outlook": "whether the cap has room for the search",
    "Explanations": "the final outliers' ids and reasons",
}


def print_preview(preview: Preview) -> None:
    settings, release = preview.settings, preview.release
    _say(f"Site {settings.name} holds {preview.rows:,} rows. Nothing left it for this preview.")
    _say(f"Who may ask: {', '.join(card.name for card in settings.coordinators) or 'no one'}")
    _say(f"Id column: {settings.id or 'none'}")
    _say(f"\nThe schema, in {settings.schema_path}:")
    print_table(schema_records(preview.schema.columns))
    if not preview.is_checked:
        _say("Run `farflung site schema` before the first job, so that categories can name their values.")

    _say(f"\n{textwrap.fill(preview.promise, 100)}\n{_OUTSIDE}")
    if not (settings.id or settings.person):
        _say("  without an id, a row whose cells change is a new row to the counts")

    _say(f"\nfit and compare: {len(codec.encode(release)):,} bytes of noisy sums, which --json shows.")
    print_standing(settings.name, preview.standing)
    _say("An EXAMPLE, from rows made up by the schema, shows:" if preview.is_example else "It shows:")
    shown = PublishedJob(release, settings.min_group).answer(
        Describe(job="fit", site=0, options=TableOptions())
    )
    assert isinstance(shown, Description)
    print_table([_column_record(column) for column in shown.columns if column.count or column.levels])

    _say(
        f"\nNoisy counts: a row is in at most {QUESTIONS['fit']} for fit and {QUESTIONS['score']} for score."
    )
    _say(f"The worklist of score stays in {settings.worklists}")

    _say(f"\ntop: {_verdict(preview)}")
    _print_replies(preview.top)
    if result := preview.top.result:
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
        "mean": column.mean if column.count else None,
        "deviation": column.deviation if column.count else None,
        "missing": max(column.missing, 0),
        "categories_named": ", ".join(column.levels) or None,
    }


def _say(text: str) -> None:
    print(printable(text))
