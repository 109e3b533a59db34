"""Publishes each site from a sample of its rows, brought to the driver: the same sample as from a file."""

from functools import partial

from farflung.backends.published import release_of
from farflung.backends.spark.sites import SparkSites
from farflung.backends.spark.spread_table import SpreadTable
from protocol.messages.columns import TableOptions
from protocol.messages.release import Release
from site_node.privacy.release import sampled_rows
from site_node.tables.read import read_chunks


def releases(sites: SparkSites, options: TableOptions) -> tuple[dict[str, Release], set[str]]:
    """By site, and the ignored columns that the tables had."""
    with sites.job() as job:
        tables = job.each(lambda name: job.read(name, partial(read_chunks, options=options)), sites.names)
        by_name = dict(zip(sites.names, tables, strict=True))
        found = job.each(lambda name: _release(by_name[name], name, options, sites.min_group), sites.names)
    ignored = {name for each in tables for name in each.columns.ignored}
    return dict(zip(sites.names, found, strict=True)), ignored


def _release(site: SpreadTable, name: str, options: TableOptions, min_group: int) -> Release:
    rows = sampled_rows(site.rows, len(site.columns.names))
    sample = site.gather(rows).table if site.rows else site.columns
    release = release_of(sample, name, options, min_group)
    if len(rows) == site.rows:
        return release
    return release.model_copy(
        update={"batches": (release.batches[0].model_copy(update={"rows": site.rows}),)}
    )
