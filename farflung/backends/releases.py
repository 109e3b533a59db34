"""Each site's release, from any back end. One owner's tables are published here, without noise by default."""

from dataclasses import dataclass, field

from coordinator.sites import Progress, Sites, Traffic
from farflung.backends.embedded import EmbeddedSites
from farflung.backends.published import is_release, privately, release_of
from farflung.backends.spark import on_spark
from protocol.errors import InputError
from protocol.messages.columns import TableOptions
from protocol.messages.release import Release, SendRelease
from site_node.stand_in.release_file import read_release
from site_node.tables.read import read_table


@dataclass
class Gathered:
    releases: dict[str, Release] = field(default_factory=dict)
    unread: set[str] = field(default_factory=set)  # the ids and ignored columns that the tables had
    traffic: dict[str, Traffic] = field(default_factory=dict)  # only of daemons


def gather(sites: Sites, options: TableOptions, epsilon: float | None, progress: Progress) -> Gathered:
    privately(sites, epsilon, options)  # refuses an epsilon that these sites cannot have
    found = Gathered()
    if on_spark(sites):
        from farflung.backends.spark.compare import releases

        progress("reading tables")
        found.releases, found.unread = releases(sites, options)
    elif isinstance(sites, EmbeddedSites):
        for name, source in sites.sources.items():
            progress(f"reading {name}")
            if is_release(source):
                found.releases[name] = source if isinstance(source, Release) else read_release(source)
                continue
            table = read_table(source, options, name)
            found.releases[name] = release_of(table, name, options, sites.min_group, epsilon)
            found.unread.update(table.ignored)
        if all(map(is_release, sites.sources.values())):
            _refuse_reading(options)
    else:
        _refuse_reading(options)
        progress("asking for the releases")
        found.releases, found.traffic = sites.run(lambda job: (job.ask_all(SendRelease()), dict(job.traffic)))
    return found


def _refuse_reading(options: TableOptions) -> None:
    for name in options.model_dump(exclude_defaults=True, exclude={"id", "ignore", "optional"}):
        raise InputError(
            f"--{name.replace('_', '-')} cannot change what the sites have published. Ask each operator to "
            f"set `{name}` in site.toml and run `farflung site renew`, or leave a column out with --ignore."
        )
