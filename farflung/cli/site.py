"""`farflung site`: what a site's operator runs."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import typer

from farflung.api.table_arguments import TableArguments
from farflung.cli import options, publishing
from farflung.cli.dismiss import dismiss
from farflung.cli.output import note, print_json, print_table, progress_line
from farflung.cli.publishing import SiteFile, schema_records
from protocol.errors import InputError
from protocol.limits import DEFAULT_EPSILON, DEFAULT_MIN_GROUP

if TYPE_CHECKING:
    from farflung.admin.setup import NewSite, SiteTerms

app = typer.Typer(no_args_is_help=True, help="Set up, run and audit a site daemon beside its table.")

AllowRows = Annotated[
    int, typer.Option(min=0, help="The most distinct rows that may ever leave a site. 0 refuses `top`.")
]
MinGroup = Annotated[
    int, typer.Option(min=1, help="The fewest rows that are published, or that share a named value.")
]
Epsilon = Annotated[float, typer.Option(metavar="E", help="The privacy level. Lower is more private.")]
Person = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Protect all rows with one value in this column as one.")
]


def site_terms(table: TableArguments, **terms: Any) -> "SiteTerms":
    from farflung.admin.setup import SiteTerms
    from farflung.api.sources import table_options

    terms |= {"query": table.get("query"), "password_file": table.get("password_file")}
    return SiteTerms(options=table_options(**table), site_column=table.get("site"), **terms)


def show_draft(site: "NewSite") -> None:
    """On standard error, since standard output is for the card."""
    note(f"Site {site.card.name} declares these columns. Check them in {site.folder / 'schema.toml'}:")
    with redirect_stdout(sys.stderr):
        print_table(schema_records(site.schema.columns))
    for remark in site.remarks:
        note(remark)


@app.command()
@options.reads_tables()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder for settings, key and ledger.")],
    data: Annotated[str, typer.Argument(metavar="FILE", help="The site's table, or a database's URL.")],
    coordinator: Annotated[
        list[Path], typer.Option(metavar="CARD", help="The card of a coordinator who may ask. Repeatable.")
    ],
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where coordinators reach this site.")
    ] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="IP:PORT", help="What to bind, if it differs.")
    ] = None,
    dial: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Open no port, and dial the coordinator here.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The site's name. By default, the file's.")] = None,
    epsilon: Epsilon = DEFAULT_EPSILON,
    person: Person = None,
    incoming: Annotated[
        str | None, typer.Option(metavar="FILE", help="Score this table, and not the one that is published.")
    ] = None,
    incoming_query: Annotated[
        str | None, typer.Option(metavar="SQL", help="Score this query's rows, from the same database.")
    ] = None,
    allow_rows: AllowRows = 0,
    min_group: MinGroup = DEFAULT_MIN_GROUP,
    **table: Unpack[TableArguments],
) -> None:
    """Make a site's settings and its secret key, and print its public card.

    Example: farflung site init north north.csv --coordinator coordinator.card --address north.example:7600
    """
    from farflung.admin.setup import SITE_CARD, card_text, plan_site
    from protocol.keys import CoordinatorCard
    from protocol.settings import read_settings

    policy = {"allow_rows": allow_rows, "min_group": min_group, "epsilon": epsilon, "person": person}
    offer = site_terms(table, incoming=incoming, incoming_query=incoming_query, **policy)
    cards = [read_settings(CoordinatorCard, path) for path in coordinator]
    site = plan_site(folder, data, offer, cards, name=name, address=address, listen=listen, dial=dial)
    path = site.write()
    print(card_text(site.card), end="")
    show_draft(site)
    note(f"Wrote {path}. See what would leave with `farflung site preview {path}`.")
    note(f"Send the card, kept as {folder / SITE_CARD}, to the analyst for `farflung cluster add`.")


@app.command()
def serve(
    site: SiteFile,
    quiet: Annotated[bool, typer.Option("--quiet", help="Log only warnings and errors.")] = False,
    until_input_ends: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run the site's daemon, until SIGTERM or Ctrl-C. It logs to standard error.

    Example: farflung site serve north/site.toml
    """
    from site_node.daemon.service import run_service

    run_service(site, quiet=quiet, until_input_ends=until_input_ends)


@app.command()
def check(site: SiteFile) -> None:
    """Exit with 0 if this site's daemon is ready: a health check that needs no coordinator's key.

    Example: farflung site check north/site.toml
    """
    from coordinator.network.client import ClusterSites
    from coordinator.network.settings import ClusterSettings
    from farflung.cli.status import show_status
    from protocol.keys import KeyPair, SiteCard
    from site_node.settings import read_site, site_file

    settings = read_site(site_file(site))
    if settings.listen is None:
        raise InputError(f"{settings.name} dials out, so it has no port to check. Use `farflung status`.")
    keys = KeyPair.read(settings.key_file)
    address = settings.listen.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "127.0.0.1:")
    card = SiteCard(name=settings.name, key=keys.public, address=address)
    show_status(ClusterSites(ClusterSettings(sites=(card,)), keys), wait=0)


@app.command()
def preview(
    site: SiteFile,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the release and every reply in full.")
    ] = False,
) -> None:
    """Show the schema, the promise, the release and what `top` would send. Nothing leaves or is spent.

    Example: farflung site preview north/site.toml
    """
    from farflung.admin.preview import preview_site
    from farflung.cli.preview import print_preview
    from site_node.settings import read_site, site_file

    with progress_line() as progress:
        found = preview_site(read_site(site_file(site)), progress)
    if as_json:
        print_json(found.as_dict())
    else:
        print_preview(found)


@app.command()
def ledger(site: SiteFile, as_json: options.Json = False) -> None:
    """Show what has left this site, one line a job, and what noise has cost. --json also lists the rows.

    Example: farflung site ledger north/site.toml
    """
    from site_node.privacy.ledger import by_job, read_entries
    from site_node.settings import read_site, site_file

    settings = read_site(site_file(site))
    entries = list(read_entries(settings.ledger))
    jobs, spendings = by_job(entries), [record for entry in entries if (record := entry.spending_record())]
    sent, spent = sum(job.new_rows for job in jobs), spendings[-1]["epsilon"] if spendings else 0.0
    if as_json:
        totals = {"site": settings.name, "allow_rows": settings.allow_rows, "rows_sent": sent}
        privacy = {"epsilon": settings.epsilon, "spent": spent, "spendings": spendings}
        print_json(totals | privacy | {"jobs": [job.record(places=True) for job in jobs]})
    elif entries:
        for records in filter(None, ([job.record() for job in jobs], spendings)):
            print_table(records)
            print()
        print(f"The most that any row has cost is epsilon {spent:.1f} (epsilon = {settings.epsilon:g})")
        print(f"Distinct rows that have left {settings.name}: {sent:,} (allow_rows = {settings.allow_rows})")
    elif settings.ledger.exists():
        print(f"Nothing has left {settings.name}.")
    else:
        print(f"There is no ledger at {settings.ledger}: {settings.name} has never run, or it was moved.")


for command in (publishing.schema, publishing.publish, publishing.export, publishing.renew, dismiss):
    app.command()(command)
