"""Small trials, and their releases."""

import numpy as np

from benchmarks.faults import trial_site
from farflung.backends.published import release_of
from protocol.messages.columns import TableOptions
from site_node.privacy.noise import rho_of
from site_node.privacy.release import publish
from site_node.tables.read import read_table

NAMES = ("north", "south", "east", "harbour", "upland", "west")


def trial(rows=400, sites=6, seed=0):
    """The last site is always west."""
    random = np.random.default_rng(seed)
    return {name: trial_site(rows, random, variety=0.1) for name in NAMES[-sites:]}


def changed(tables, *sites, **columns):
    """`columns` are as for `DataFrame.assign`. The site is west, unless some are named."""
    return tables | {site: tables[site].assign(**columns) for site in sites or ["west"]}


def fahrenheit(table):
    return (table.temperature * 1.8 + 32).round(1)


def published(name, first, *later, epsilon=None):
    """A release with one batch for each table, a month apart."""
    options = TableOptions()
    release = release_of(read_table(first, options, name), name, options, 10, epsilon)
    more = (
        publish(read_table(each, options, name), release.declared, epsilon and rho_of(epsilon))
        for each in later
    )
    batches = (
        each.model_copy(update={"date": f"2030-0{at}-01"})
        for at, each in enumerate([*release.batches, *more], 1)
    )
    return release.model_copy(update={"batches": tuple(batches)})


def named(result):
    return [(each.site, each.column, each.kind) for each in result.findings]
