"""`farflung.compare`: gather the sites' releases, and set each against the others."""

from typing import Any, Unpack

from coordinator.compare.job import survey
from coordinator.sites import Progress, check_progress, silent
from farflung.api.compare_result import CompareResult
from farflung.api.sources import as_sites, table_options
from farflung.api.table_arguments import TableArguments
from farflung.backends.releases import gather
from protocol.errors import InputError
from protocol.limits import DEFAULT_MIN_GROUP
from protocol.listing import some_of
from protocol.messages.columns import match_key


def compare(
    sources: Any,
    *,
    epsilon: float | None = None,
    min_group: int = DEFAULT_MIN_GROUP,
    spark: str | None = None,
    progress: Progress = silent,
    **table: Unpack[TableArguments],
) -> CompareResult:
    """Find which sites look wrong, and in which column. Daemons send only their releases.

    Parameters
    ----------
    sources
        A list of tables or `.release` files, one a site; a dict of them by site name; one table, with
        `site`; or the sites of `farflung.connect`. A table is an array, a data frame or a path.
    epsilon
        Publish each table with noise first, as a daemon at this privacy level would.
    min_group
        For tables on this machine, the fewest rows that a site or a named category may have.
    **table
        `site`, `ignore`, `missing` and the other Table options of the command line.

    Examples
    --------
    >>> import numpy as np
    >>> north, south, west = np.random.default_rng(0).normal(36.8, 0.4, size=(3, 200, 1))
    >>> finding = compare({"north": north, "south": south, "west": west * 1.8 + 32}).findings[0]
    >>> finding.site, finding.kind, finding.text
    ('west', 'unit', 'About 98.3 here, against 36.8 elsewhere. Fahrenheit instead of Celsius?')
    """
    check_progress(progress)
    options = table_options(**table)
    with as_sites(sources, min_group, spark, table) as sites:
        if len(sites.names) < 2:
            raise InputError(
                "compare needs two sites or more. If one table holds them all, pass --site COLUMN."
            )
        gathered, left_out = gather(sites, options, epsilon, progress), list(sites.left_out)
    releases = gathered.releases
    names = {each.name for release in releases.values() for each in release.declared.columns}
    known = set(map(match_key, names | gathered.unread))
    for option in ("ignore", "keep", "text"):
        for name in getattr(options, option):
            if match_key(name) not in known:
                raise InputError(
                    f"--{option} {name!r}: no site has that column. They have {some_of(sorted(names))}."
                )
    progress("comparing")
    found = survey(releases, [*options.ignore, *filter(None, [options.id])], options.optional)
    return CompareResult(found, releases, left_out, gathered.traffic)
