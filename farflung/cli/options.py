"""Arguments and options that several commands share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from protocol.errors import InputError
from protocol.limits import DEFAULT_MIN_GROUP

if TYPE_CHECKING:
    from coordinator.sites import Sites

SOURCES, TABLE, OUTPUT = "Sources", "Table", "Output"

Files = Annotated[
    list[str] | None,
    typer.Argument(metavar="FILE", help="Tables on this machine, one a site.", show_default=False),
]
Cluster = Annotated[
    Path | None,
    typer.Option("--cluster", metavar="TOML", help="Use these site daemons.", rich_help_panel=SOURCES),
]
Without = Annotated[
    list[str] | None,
    typer.Option(
        "--without", metavar="SITE", help="Go on without this site of the cluster.", rich_help_panel=SOURCES
    ),
]
Spark = Annotated[
    str | None,
    typer.Option("--spark", metavar="MASTER", help="Read the files on Spark.", rich_help_panel=SOURCES),
]
MinGroup = Annotated[
    int,
    typer.Option(
        "--min-group",
        min=1,
        help="For files: the fewest rows in a group or category.",
        rich_help_panel=SOURCES,
    ),
]

Id = Annotated[
    str | None,
    typer.Option("--id", metavar="COLUMN", help="The column that names rows.", rich_help_panel=TABLE),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="COLUMN", help="Leave a column out. Repeatable.", rich_help_panel=TABLE),
]
Keep = Annotated[
    list[str] | None,
    typer.Option(
        "--keep", metavar="COLUMN", help="Measure a column that looks like an id.", rich_help_panel=TABLE
    ),
]
Text = Annotated[
    list[str] | None,
    typer.Option(
        "--text", metavar="COLUMN", help="Read a column of numbers as categories.", rich_help_panel=TABLE
    ),
]
Missing = Annotated[
    list[str] | None,
    typer.Option(
        "--missing", metavar="TOKEN", help="A value that means missing. Repeatable.", rich_help_panel=TABLE
    ),
]
Sheet = Annotated[
    str | None, typer.Option("--sheet", metavar="NAME", help="The Excel sheet.", rich_help_panel=TABLE)
]
Header = Annotated[
    bool | None,
    typer.Option(
        "--header/--no-header", help="Whether files have a header, if that is unclear.", rich_help_panel=TABLE
    ),
]
Decimal = Annotated[
    Literal[".", ","] | None,
    typer.Option("--decimal", help="The decimal mark, if that is unclear.", rich_help_panel=TABLE),
]
Scale = Annotated[
    Literal["standard", "none"],
    typer.Option(
        "--scale", help="Scale numbers by mean and deviation over all sites.", rich_help_panel=TABLE
    ),
]

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.", rich_help_panel=OUTPUT)]
Output = Annotated[
    Path | None,
    typer.Option("-o", "--output", metavar="FILE.csv", help="Also write CSV.", rich_help_panel=OUTPUT),
]
Report = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE.html", help="Also write a report.", rich_help_panel=OUTPUT),
]


@contextmanager
def open_sources(
    files: Sequence[str | Path] | None,
    cluster: Path | None,
    spark: str | None,
    without: Sequence[str] | None = None,
    min_group: int = DEFAULT_MIN_GROUP,
) -> Iterator["Sites"]:
    if bool(files) == bool(cluster) or (cluster and spark):
        raise InputError("Give either files (with --spark, if they are large) or --cluster cluster.toml.")
    if without and not cluster:
        raise InputError("--without names a site of a --cluster. To leave a file out, do not list it.")
    if cluster:
        from farflung.backends.cluster import connect

        with connect(cluster, without=tuple(without or ())) as daemons:
            yield daemons
    else:
        from anomaly_math.runtime.kernel import skip_blas
        from farflung.api.sources import as_sites

        skip_blas()
        with as_sites(list(files or ()), min_group, spark) as sites:
            yield sites
