"""`farflung fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

import typer

import farflung
from farflung.api.table_arguments import TableArguments
from farflung.cli import options
from farflung.cli.destinations import check_writable, saving
from farflung.cli.output import note, print_agreement, print_json, print_table, progress_line
from protocol.limits import DEFAULT_MIN_GROUP

if TYPE_CHECKING:
    from farflung.api.model import Model

METHOD = "Method (each site chooses what is not given)"


def _method(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel=METHOD)


Combine = Annotated[
    Literal["neighbours", "vote"],
    typer.Option(help="neighbours: a row may be ordinary at just one site. vote: the paper's weighted mean."),
]
AlertRate = Annotated[
    float | None,
    typer.Option(help="The share of the training rows to flag.", show_default="0.01; vote keeps its own"),
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
Detectors = Annotated[
    list[str] | None,
    typer.Option(
        "--detector",
        metavar="NAME",
        help="Try only kmeans, som or dbscan. Repeatable.",
        rich_help_panel=METHOD,
    ),
]
Quality = Annotated[
    Literal["silhouette", "davies-bouldin", "calinski-harabasz", "dunn"],
    _method("Picks and weights a site's model."),
]
Diversity = Annotated[
    Literal["adjusted-rand", "jaccard", "fowlkes-mallows"], _method("Compares the sites' models.")
]
Alpha = Annotated[float, _method("Quality's part of a weight. The rest is diversity.")]
NormalShare = Annotated[float | None, _method("The share of a site's rows to keep as normal.")]
Groups = Annotated[int | None, _method("The most groups in a site's uniform model.")]
Clusters = Annotated[int | None, _method("The clusters of k-means.")]
MapSide = Annotated[int | None, _method("The side of the self-organising map.")]
Eps = Annotated[float | None, _method("DBSCAN's radius, in scaled units.")]
MinPoints = Annotated[int | None, _method("The rows within that radius that make a core point.")]


@options.reads_tables()
def fit(
    context: typer.Context,
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", metavar="MODEL", help="The model file.", rich_help_panel=options.OUTPUT
        ),
    ],
    files: options.Files = None,
    combine: Combine = "neighbours",
    alert_rate: AlertRate = None,
    seed: Seed = 0,
    detectors: Detectors = None,
    quality: Quality = "silhouette",
    diversity: Diversity = "adjusted-rand",
    alpha: Alpha = 0.5,
    normal_share: NormalShare = None,
    groups: Groups = None,
    clusters: Clusters = None,
    map_side: MapSide = None,
    eps: Eps = None,
    min_points: MinPoints = None,
    cluster: options.Cluster = None,
    without: options.Without = None,
    spark: options.Spark = None,
    epsilon: options.Epsilon = None,
    min_group: options.MinGroup = DEFAULT_MIN_GROUP,
    scale: options.Scale = "standard",
    as_json: options.Json = False,
    report: options.Report = None,
    **table: Unpack[TableArguments],
) -> None:
    """Build a model that scores new rows. Sites send summaries only.

    Example: farflung fit north.csv south.csv --id patient -o model.ffm
    """
    check_writable(output, report, inputs=[*(files or ()), *filter(None, [cluster])])
    settings = passed_on(context, "output", "files", "cluster", "without", "spark", "as_json", "report")
    with (
        progress_line() as progress,
        options.open_sources(files, cluster, spark, without, min_group) as sites,
    ):
        model = farflung.fit(sites, progress=progress, **settings)
    if model.agreement:
        print_agreement(model.agreement)
    with saving() as save:
        saved = save(model.save, output)
        save(farflung.write_report, report, model)
        if as_json:
            print_json(model.as_dict())
        else:
            print_model(model)
        for line in [*model.notes, *model.level_notes, *[f"Saved {output}."] * saved]:
            note(line)


def passed_on(context: typer.Context, *own: str) -> dict[str, Any]:
    """The command's other options, which its Python function takes under the same names."""
    return {
        name: value for name, value in context.params.items() if name not in own and value not in ((), [])
    }


def rounded(record: dict[str, Any]) -> dict[str, Any]:
    return {name: round(value, 3) if isinstance(value, float) else value for name, value in record.items()}


def print_model(model: "Model") -> None:
    from site_node.output.filters import percent

    records = [rounded(record) for record in model.records()]
    for record, site in zip(records, model.sites, strict=True):
        if site.alert_rate is not None:
            record["alert_rate"] = percent(site.alert_rate, rough=True)
    print(model.caption())
    print_table(records)
    if any(site.alert_rate is not None for site in model.sites):
        noise = ", and a private site adds noise" * any(site.few_alerts for site in model.sites)
        print(f"Alert rates are estimated from a sample of each site's rows{noise}.")
    if model.least_alike:
        print(model.least_alike)
    if not model.one_owner:
        print(f"No rows and {model.as_dict()['bytes_sent']:,} bytes of summaries left the sites.")
