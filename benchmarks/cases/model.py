"""`fit`, `score` and `compare` from Python and over daemons."""

import numpy as np

import farflung
from benchmarks import peers, tables
from benchmarks.timing import Cost, Line, called, cluster_of, median
from farflung.backends.published import release_of
from protocol.messages.columns import TableOptions
from site_node.tables.read import read_table


def fit_and_score(_folder, rows, epsilon):
    table = tables.cover_like(rows)
    cost = median(called, lambda: farflung.fit(tables.split(table, 6), epsilon=epsilon).score(table))
    work = f"`fit`, `score`, {tables.count(rows)} rows{f', epsilon {epsilon}' if epsilon else ''}"
    return Line(work, cost, "coniferest", peers.forest_seconds(table))


def over_daemons(folder):
    """The sites have published. They write worklists with reasons, which the peer does not."""
    table = tables.cover_like(1_000_000)
    with cluster_of(folder, tables.split(table, 6)) as cluster, cluster.connect() as sites:
        cost = median(called, lambda: farflung.score(farflung.fit(sites), sites))
    work = "`fit`, worklists, 1M rows, six daemons"
    return Line(work, Cost(cost.seconds), "coniferest", peers.forest_seconds(table))


def many_sites(_folder):
    def cost_of(sites):
        parts = tables.split(tables.cover_like(500 * sites), sites)
        return median(called, lambda: farflung.fit(parts))

    few, many = cost_of(30), cost_of(300)
    return Line("`fit`, 300 sites", many, "10 x 30", 10 * few.seconds)


def compare(_folder):
    """A tenth of the sites have a wrong unit."""
    random, options = np.random.default_rng(0), TableOptions()
    mixing = np.eye(100) + np.eye(100, k=1)
    parts = (
        50 + 10 * random.normal(size=(100, 2_000, 100)) @ mixing + random.normal(0, 2, (100, 1, 100))
    ).round(1)
    for site in range(0, 100, 10):
        parts[site, :, site] *= 10
    releases = {
        f"site{site}": release_of(read_table(rows, options, "rows"), f"site{site}", options, 10, 8)
        for site, rows in enumerate(parts)
    }
    cost = median(called, lambda: farflung.compare(releases))._replace(megabytes=None)
    return Line("`compare`, 100 releases, 100 columns", cost, "`ks_2samp`", peers.two_sample_seconds(parts))
