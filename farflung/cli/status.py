"""`farflung status`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from farflung.cli import options
from farflung.cli.output import print_json, print_table
from protocol.errors import FarflungError, SiteFailed

if TYPE_CHECKING:
    from farflung.backends.cluster import ClusterSites

_NOT_READY = {
    None: "still loading its table. --wait waits for it",
    "table": "its table cannot be read. The site's log has the details",
    "ledger": "its ledger was moved, replaced or emptied. Its operator must put it back and restart the site",
    "disk": "its ledger's disk is full or takes no writes, so no reply could be recorded",
    "worklists": "its folder for worklists cannot be written. Check `worklists` in site.toml",
    "state": "its record of what it has published is lost or unreadable. Its log has the details, and "
    "`farflung site renew` starts afresh",
}
_FIGURES = (
    "jobs",
    "epsilon",
    "spent",
    "rows_published",
    "published_on",
    "min_group",
    "allow_rows",
    "rows_sent",
)
Wait = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Keep asking for this long.")]


def status(
    cluster: Annotated[Path, typer.Option("--cluster", metavar="TOML", help="The cluster's settings.")],
    wait: Wait = 0,
    without: options.Without = None,
    as_json: options.Json = False,
) -> None:
    """Ask each site for its state and its policy. Exits with 0 once every site is ready.

    Example: farflung status --cluster cluster.toml --wait 30
    """
    from farflung.backends.cluster import connect

    show_status(connect(cluster, without=without or ()), wait, as_json)


def show_status(sites: "ClusterSites", wait: float, as_json: bool = False) -> None:
    from coordinator.network.replies import joined

    records: list[dict[str, Any]] = []
    errors: dict[str, FarflungError] = {}
    for name, found in sites.status(wait).items():
        record = dict.fromkeys(("site", "state", *_FIGURES))
        if isinstance(found, FarflungError):
            errors[name] = found
            record |= {"state": "unreachable" if isinstance(found, SiteFailed) else "refused"}
        else:
            state = "ready" if found.ready else "failing" if found.fault else "loading"
            record |= {"state": state, **found.model_dump(exclude={"ready", "fault"})}
            if not found.ready:
                errors[name] = SiteFailed(f"site {name}: {_NOT_READY[found.fault]}", [name])
        records.append(record | {"site": name})
    if as_json:
        problems = {name: str(error) for name, error in errors.items()}
        print_json({"sites": [record | {"error": problems.get(record["site"])} for record in records]})
    else:
        print_table([each | {"spent": each["spent"] and round(each["spent"], 2)} for each in records])
    if errors:
        raise joined(errors)
