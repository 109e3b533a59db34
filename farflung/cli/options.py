"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar, get_args

import typer

from farflung.api.table_arguments import File, Several, TableArguments
from protocol.errors import InputError
from protocol.limits import DEFAULT_MIN_GROUP

if TYPE_CHECKING:
    from coordinator.sites import Sites
    from farflung.api.sources import Unopened

SOURCES, TABLE, OUTPUT = "Sources", "Table", "Output"
Command = TypeVar("Command", bound=Callable[..., None])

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
Epsilon = Annotated[
    float | None,
    typer.Option(
        metavar="E", help="For files: add noise, as a daemon at this privacy level.", rich_help_panel=SOURCES
    ),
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
Checked = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Ids, or an earlier list, to leave out of the list.", rich_help_panel=OUTPUT
    ),
]
Report = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE.html", help="Also write a report.", rich_help_panel=OUTPUT),
]


def reads_tables(but: Collection[str] = ()) -> Callable[[Command], Command]:
    """Gives a command that ends in `**table` an option for each of `TableArguments`."""

    def with_options(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in own]
        place = next((i for i, each in enumerate(own) if each.name in ("scale", "as_json")), len(own))
        parameters[place:place] = [
            _option(name) for name in TableArguments.__annotations__ if name not in but
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return with_options


def _option(name: str) -> inspect.Parameter:
    kind, text, metavar = get_args(TableArguments.__annotations__[name])
    flag = name.replace("_", "-")
    flags = f"--{flag}/--no-{flag}" if kind == bool | None else f"--{flag}"
    option = typer.Option(flags, metavar=metavar, help=text, rich_help_panel=TABLE)
    typed = {Several: list[str] | None, File: Path | None}.get(kind, kind)
    annotation = Annotated[typed, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


@contextmanager
def open_sources(
    files: Sequence[str | Path] | None,
    cluster: Path | None,
    spark: str | None,
    without: Sequence[str] | None = None,
    min_group: int = DEFAULT_MIN_GROUP,
) -> Iterator["Sites | Unopened"]:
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
        from farflung.api.sources import Unopened

        skip_blas()
        yield Unopened(list(files or ()), min_group, spark)
