"""The command tree, and the one place where an error becomes an exit code."""

import atexit
import gc
import io
import sys
import warnings
from typing import Annotated

import typer

import farflung
from farflung.cli import cluster, compare, demo, evaluate, fit, score, site, status, top
from farflung.cli.output import note
from protocol.errors import Advice, FarflungError

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they would print local variables, and so cells
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo.demo, compare.compare, top.top, fit.fit, score.score, evaluate.evaluate, status.status):
    app.command()(command)
app.add_typer(cluster.app, name="cluster")
app.add_typer(site.app, name="site")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"farflung {farflung.__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find anomalies in tables held at several sites that cannot pool them.

    Example: farflung top north.csv south.csv
    """
    warnings.simplefilter("ignore", Advice)
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # no job gives it any


def run() -> None:
    # Numba makes so many lasting objects on import that collecting garbage was a quarter of a short job.
    gc.set_threshold(700_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a name's characters
    try:
        app(prog_name="farflung")
    except FarflungError as error:
        note(f"farflung: {error}")
        sys.exit(error.exit_code)
    except MemoryError:
        note("farflung: out of memory. Leave columns out with --ignore, or use --spark for a large table.")
        sys.exit(2)
    except OSError as error:
        note(f"farflung: {error.filename}: {error.strerror}" if error.filename else f"farflung: {error}")
        sys.exit(2)
