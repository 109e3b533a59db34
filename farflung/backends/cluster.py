"""Connects to the site daemons of a cluster."""

import os
from collections.abc import Iterable

from coordinator.network.client import ClusterSites
from coordinator.network.settings import ClusterSettings, cluster_file
from protocol.keys import KeyPair
from protocol.settings import read_settings

__all__ = ["ClusterSites", "connect"]


def connect(path: str | os.PathLike[str], *, without: Iterable[str] = ()) -> ClusterSites:
    """The sites that a cluster.toml lists, to pass to `top` or `fit` in place of tables.

    `without` names sites to leave out; results then say so. A site is first dialled when a job starts.

        with farflung.connect("cluster.toml") as sites:
            farflung.top(sites)
    """
    file = cluster_file(os.fspath(path))
    settings = read_settings(ClusterSettings, file)
    left_out = [without] if isinstance(without, str) else without
    return ClusterSites(settings, KeyPair.read(file.parent / settings.key_file), left_out)
