"""`farflung top`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Unpack

import typer

import farflung
from farflung.api.table_arguments import TableArguments
from farflung.cli import options
from farflung.cli.destinations import check_writable, saving
from farflung.cli.output import note, print_agreement, print_json, print_table, progress_line
from protocol.limits import DEFAULT_MIN_GROUP

if TYPE_CHECKING:
    from farflung.api.top_result import TopResult


@options.reads_tables()
def top(
    files: options.Files = None,
    n: Annotated[int | None, typer.Option("-n", help="How many rows to report.", show_default="10")] = None,
    k: Annotated[int, typer.Option("-k", help="How many neighbours a row is measured against.")] = 50,
    weight: Annotated[
        Literal["sum", "mean", "kth"], typer.Option(help="What a row weighs, of its k nearest distances.")
    ] = "sum",
    threshold: Annotated[
        float | None, typer.Option(metavar="W", help="Report every row that weighs more, in place of -n.")
    ] = None,
    method: Annotated[
        Literal["solving-set", "published", "nested-loop", "index", "cell"],
        typer.Option(help="All give the same answer. The default is the fastest and sends the fewest rows."),
    ] = "solving-set",
    max_rounds: Annotated[
        int | None, typer.Option(help="Stop early; the answer may then be inexact.")
    ] = None,
    seed: Annotated[
        int, typer.Option(help="Picks the first candidates of `published` and --save-model.")
    ] = 0,
    save_model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save a solving set for `score`.", rich_help_panel=options.OUTPUT),
    ] = None,
    cluster: options.Cluster = None,
    without: options.Without = None,
    spark: options.Spark = None,
    buckets: Annotated[
        int | None,
        typer.Option(help="Hash buckets of the nested loop on Spark.", rich_help_panel=options.SOURCES),
    ] = None,
    min_group: options.MinGroup = DEFAULT_MIN_GROUP,
    scale: options.Scale = "standard",
    checked: options.Checked = None,
    as_json: options.Json = False,
    output: options.Output = None,
    report: options.Report = None,
    **table: Unpack[TableArguments],
) -> None:
    """Find exactly the most isolated rows over all sites.

    Example: farflung top north.csv south.csv --id patient --report top.html
    """
    check_writable(output, report, save_model, inputs=[*(files or ()), *filter(None, [cluster, checked])])
    refusal = None
    try:
        with (
            progress_line() as progress,
            options.open_sources(files, cluster, spark, without, min_group) as sites,
        ):
            result = farflung.top(
                sites,
                n,
                k,
                weight=weight,
                threshold=threshold,
                method=method,
                scale=scale,
                solving_set=save_model is not None,
                max_rounds=max_rounds,
                seed=seed,
                buckets=buckets,
                checked=checked,
                progress=progress,
                **table,
            )
    except farflung.CapReached as error:
        refusal, result = error, error.partial
    print_agreement(result.agreement)
    with saving() as save:
        save(result.to_csv, output)
        save(farflung.write_report, report, result)
        if result.model and save(result.model.save, save_model):
            rows = len(result.candidate_points)
            note(f"Saved {save_model}. It holds {rows:,} raw rows: guard it like the data.")
        elif save_model and not result.model:
            note(f"{save_model} was not written, because the search did not finish.")
        if as_json:
            print_json(result.as_dict())
        else:
            print_top(result)
    if refusal:
        raise refusal


def print_top(result: "TopResult") -> None:
    print(result.caption())
    print_table(result.records())
    if result.exact:
        note("Exact: comparing every row with every other, in one table, would give this same list.")
    if not result.one_owner:
        print(
            f"{result.rows_disclosed:,} rows left the sites: {result.rows_sent:,} sent, and "
            f"{result.rows_exposed:,} exposed by exact figures. That took {result.bytes_sent:,} bytes "
            f"in {result.rounds} round{'s' * (result.rounds != 1)}."
        )
