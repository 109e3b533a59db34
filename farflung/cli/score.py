"""`farflung score`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import typer

import farflung
from farflung.api.table_arguments import TableArguments
from farflung.cli import options
from farflung.cli.destinations import check_writable, saving
from farflung.cli.output import note, print_json, print_table, progress_line
from site_node.output.whole_files import CannotWrite

if TYPE_CHECKING:
    from coordinator.score import SiteCounts
    from farflung.api.score_result import ScoreResult

_SHOWN, _REPORTED = 20, 1_000
_GAPS_SHOWN = 10


@options.reads_tables(but=("keep", "text"))
def score(
    model: Annotated[
        Path, typer.Argument(help="A file from `fit` or `top --save-model`.", show_default=False)
    ],
    files: options.Files = None,
    n: Annotated[
        int | None,
        typer.Option(
            "-n",
            help="How many of the worst flagged rows to show.",
            show_default=f"{_SHOWN}; {_REPORTED:,} in a report",
        ),
    ] = None,
    cluster: options.Cluster = None,
    without: options.Without = None,
    spark: options.Spark = None,
    checked: options.Checked = None,
    as_json: options.Json = False,
    output: Annotated[
        str | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE.csv",
            help="Write every row's score. With --spark, a folder; with --cluster, the counts.",
            rich_help_panel=options.OUTPUT,
        ),
    ] = None,
    report: options.Report = None,
    **table: Unpack[TableArguments],
) -> None:
    """Score rows by a saved model. Above 1 is flagged. Site daemons keep their worklists and send counts.

    Example: farflung score model.ffm today.csv -o scores.csv
    """
    local_output = Path(output) if output and not spark else None
    check_writable(local_output, report, inputs=[model, *(files or ()), *filter(None, [cluster, checked])])
    loaded = farflung.load(model)
    failed = []
    try:
        with progress_line() as progress, options.open_sources(files, cluster, spark, without) as sites:
            most = (_REPORTED if report else _SHOWN) if n is None else n
            result = farflung.score(
                loaded, sites, n=most, output=output, checked=checked, progress=progress, **table
            )
    except CannotWrite as error:
        failed, result = [error], error.result
    with saving(*failed) as save:
        save(farflung.write_report, report, result)
        if n is None:
            result = replace(result, worst=result.worst[:_SHOWN])
        if as_json:
            print_json(result.as_dict())
        else:
            print_scores(result)


def print_scores(result: "ScoreResult") -> None:
    from farflung.api.noisy_counts import EXPLANATION
    from site_node.output.filters import percent

    for remark in result.remarks():
        note(remark)
    print(result.caption())
    if len(result.counts) > 1 or not result.one_owner:
        print_table([_in_words(site, each) for site, each in result.counts.items()])
    if result.counted.margin:
        note(EXPLANATION)
    if result.worst:
        print(f"\nThe worst {len(result.worst):,}:")
        print_table(result.records())
    if len(gaps := result.gaps()) > 1:
        part = f" (the emptiest {_GAPS_SHOWN} of {len(gaps):,}; --json has all)" * (len(gaps) > _GAPS_SHOWN)
        print(f"\nMissing cells{part}:")
        rough = not result.one_owner
        print_table(
            [
                gap._asdict() | {"cells": None if rough else gap.cells, "share": percent(gap.share, rough)}
                for gap in gaps[:_GAPS_SHOWN]
            ]
        )


def _in_words(site: str, counts: "SiteCounts") -> dict[str, Any]:
    from farflung.api.noisy_counts import in_words

    if not counts.noisy:
        return {"site": site, "rows": counts.rows, "flagged": counts.flagged}
    part = f" of {counts.noisy.rows:,} counted" * (counts.noisy.rows < counts.rows)
    return {
        "site": site,
        "rows": counts.rows,
        "flagged": "not counted" if counts.flagged is None else in_words(counts.noisy) + part,
        "arrived": counts.arrived and counts.arrived.rows,
        "flagged of those": counts.arrived and in_words(counts.arrived),
        "published": counts.published and counts.published.date and counts.published.rows,
        "on": counts.published and counts.published.date,
        "worklist": counts.worklist,
    }
