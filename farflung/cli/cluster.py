"""`farflung cluster`: what the analyst sets up."""

import signal
import time
from pathlib import Path
from typing import Annotated, Unpack

import typer

from farflung.api.table_arguments import TableArguments
from farflung.cli import options
from farflung.cli.output import note
from farflung.cli.site import AllowRows, Epsilon, MinGroup, Person, show_draft, site_terms
from protocol.errors import SiteFailed
from protocol.limits import DEFAULT_EPSILON, DEFAULT_MIN_GROUP

app = typer.Typer(no_args_is_help=True, help="Set up a cluster of site daemons, and run one on this machine.")

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The cluster's folder.")]
BasePort = Annotated[
    int, typer.Option(min=0, max=65535, help="The first site's port; the rest count up. 0 picks free ports.")
]
Host = Annotated[
    str, typer.Option(help="The host that the coordinator dials. {site} stands for a site's name.")
]
Bind = Annotated[str | None, typer.Option(metavar="IP", help="The interface that sites bind, if it differs.")]


@app.command()
@options.reads_tables()
def init(
    folder: Folder,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE]...", help="One table a site. With none, enrol sites later."),
    ] = None,
    base_port: BasePort = 7600,
    epsilon: Epsilon = DEFAULT_EPSILON,
    person: Person = None,
    allow_rows: AllowRows = 0,
    min_group: MinGroup = DEFAULT_MIN_GROUP,
    host: Host = "127.0.0.1",
    bind: Bind = None,
    name: Annotated[str, typer.Option(help="The coordinator's name in the sites' ledgers.")] = "coordinator",
    **table: Unpack[TableArguments],
) -> None:
    """Write DIR/cluster.toml, and DIR/NAME/site.toml for each file, with their keys.

    Example: farflung cluster init trial north.csv south.csv --allow-rows 1000
    """
    from farflung.admin.setup import COORDINATOR_CARD, init_cluster

    offer = site_terms(table, allow_rows=allow_rows, min_group=min_group, epsilon=epsilon, person=person)
    path = init_cluster(
        folder, files or (), offer, base_port=base_port, host=host, bind=bind, name=name, planned=show_draft
    )
    if not files:
        note(f"Wrote {path}. Send {folder / COORDINATOR_CARD} to each operator, for `farflung site init`.")
        return
    note(f"Wrote {path} and each site's site.toml. Start the sites with: farflung cluster up {folder}")
    if not allow_rows:
        note("They send noisy summaries only, so they refuse `top`. allow_rows in each site.toml permits it.")


@app.command()
def sample(folder: Folder, base_port: BasePort = 7600, host: Host = "127.0.0.1", bind: Bind = None) -> None:
    """Write the demo's six made-up tables and a cluster for them, unless DIR already holds a cluster.

    Example: farflung cluster sample trial
    """
    from coordinator.network.settings import CLUSTER_FILE
    from farflung.admin.demo import make_sample

    if (folder / CLUSTER_FILE).exists():
        note(f"{folder} already holds a cluster, which is left as it is.")
    else:
        path, _ = make_sample(folder, base_port=base_port, host=host, bind=bind)
        note(f"Wrote {path} and six sites. Start them with: farflung cluster up {folder}")


@app.command()
def add(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The cluster's folder, or its cluster.toml.")],
    card: Annotated[Path, typer.Argument(metavar="CARD", help="The card that `site init` printed.")],
    name: Annotated[str | None, typer.Option(help="Call the site this, not what its card says.")] = None,
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Dial the site here instead.")
    ] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="IP:PORT", help="Wait here instead, for a site that dials out.")
    ] = None,
) -> None:
    """Enrol a site from its public card.

    Example: farflung cluster add study north.card
    """
    from coordinator.network.settings import cluster_file
    from farflung.admin.setup import add_site
    from protocol.keys import SiteCard
    from protocol.settings import checked, read_settings

    values = read_settings(SiteCard, card).model_dump()
    if address or listen:
        values |= {"address": address, "listen": listen}
    site = checked(SiteCard, values | {"name": name or values["name"]}, card)
    add_site(cluster_file(folder), site)
    note(f"Added {site.name}. Confirm its key with its operator: {site.key}")


@app.command()
def up(folder: Folder) -> None:
    """Run all of DIR's sites on this machine, until Ctrl-C.

    Example: farflung cluster up trial
    """
    from coordinator.network.settings import cluster_file
    from farflung.admin.local_cluster import how_it_ended, run_sites

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with run_sites(cluster_file(folder)) as local:
            local.wait_until_ready()
            note(f"Every site is ready. Use them with --cluster {local.cluster}; Ctrl-C stops them.")
            while local.processes:
                time.sleep(0.2)
                for name, code in local.ended().items():
                    note(f"Site {name} {how_it_ended(code)}. To restart it: farflung site serve "
                         f"{local.cluster.parent / name}")  # fmt: skip
                    del local.processes[name]
            raise SiteFailed("every site has ended")
    except KeyboardInterrupt:
        note("Stopped.")
