"""`farflung evaluate`."""

from typing import Annotated, Literal, Unpack

import typer

import farflung
from farflung.api.table_arguments import TableArguments
from farflung.cli import fit, options
from farflung.cli.destinations import check_writable, saving
from farflung.cli.output import note, print_agreement, print_json, print_table, progress_line
from protocol.limits import DEFAULT_MIN_GROUP


@options.reads_tables()
def evaluate(
    context: typer.Context,
    source: Annotated[str, typer.Argument(metavar="FILE", help="A table with a label for every row.")],
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The column of labels.")],
    anomaly: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VALUE", help="A label of anomalies. Repeatable.", show_default="the rarer of two"
        ),
    ] = None,
    sites: Annotated[int, typer.Option(help="How many sites to deal the training rows to.")] = 5,
    split: Annotated[
        Literal["random", "skewed"], typer.Option(help="skewed gives most of each cluster to one site.")
    ] = "random",
    test_share: Annotated[float, typer.Option(help="The share of rows held out.", show_default="1/3")] = 1
    / 3,
    combine: fit.Combine = "neighbours",
    alert_rate: fit.AlertRate = None,
    seed: fit.Seed = 0,
    detectors: fit.Detectors = None,
    quality: fit.Quality = "silhouette",
    diversity: fit.Diversity = "adjusted-rand",
    alpha: fit.Alpha = 0.5,
    normal_share: fit.NormalShare = None,
    groups: fit.Groups = None,
    clusters: fit.Clusters = None,
    map_side: fit.MapSide = None,
    eps: fit.Eps = None,
    min_points: fit.MinPoints = None,
    epsilon: options.Epsilon = None,
    min_group: options.MinGroup = DEFAULT_MIN_GROUP,
    scale: options.Scale = "standard",
    as_json: options.Json = False,
    output: options.Output = None,
    report: options.Report = None,
    **table: Unpack[TableArguments],
) -> None:
    """Measure the federated model on a labelled table, beside single sites and pooled models.

    Example: farflung evaluate claims.csv --label fraud --split skewed
    """
    check_writable(output, report, inputs=[source])
    with progress_line() as progress:
        result = farflung.evaluate(progress=progress, **fit.passed_on(context, "as_json", "output", "report"))
    print_agreement(result.agreement)
    for line in result.model.notes:
        note(line)
    with saving() as save:
        save(result.to_csv, output)
        save(farflung.write_report, report, result)
        if as_json:
            print_json(result.as_dict())
        else:
            print(result.caption())
            print_table([fit.rounded(record) for record in result.records()])
            print(result.verdict)
