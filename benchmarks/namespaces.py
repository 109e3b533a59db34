"""Six sites, each in a network namespace of its own behind a delayed link. Checks the answer and times it.

    sudo python -m benchmarks.namespaces [--delay MS] [--rows N]

Needs Linux, root, and Debian's iproute2, vde-switch and vde-wirefilter. The coordinator has a namespace too,
so nothing touches the machine's own network.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import farflung
from benchmarks import peers, tables
from farflung.admin.local_cluster import compile_kernels
from farflung.admin.setup import SiteTerms, init_cluster

SITES, PORT, N, K = range(1, 7), 7600, 10, 50
_SILENT = {"stderr": subprocess.DEVNULL}


def ip(namespace, words):
    subprocess.run(["ip", "-n", namespace, *words.split()], check=True)


def new_namespace(stack, name):
    name = f"farflung-{os.getpid()}-{name}"
    subprocess.run(["ip", "netns", "add", name], check=True)
    stack.callback(subprocess.run, ["ip", "netns", "delete", name])
    ip(name, "link set lo up")
    return name


def start(stack, namespace, *command, **options):
    """Its standard input stays open, since each of these programs stops when that ends."""
    words = ["ip", "netns", "exec", namespace, *map(str, command)]
    process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, **options)
    stack.enter_context(process)
    stack.callback(process.terminate)


def wait_for(condition):
    give_up = time.monotonic() + 30
    while not condition():
        if time.monotonic() > give_up:
            sys.exit("the delayed link did not come up")
        time.sleep(0.05)


def has_carrier(namespace, device):
    return b"LOWER_UP" in subprocess.check_output(["ip", "-n", namespace, "link", "show", device])


def join(stack, hub, namespace, site, delay, folder):
    """A tap at each end, and wirefilter between them. It delays both directions."""
    for end, place, host in ((f"far{site}", namespace, 2), (f"near{site}", hub, 1)):
        ip(place, f"tuntap add {end} mode tap")
        ip(place, f"address add 10.77.{site}.{host}/24 dev {end}")
        ip(place, f"link set {end} up")
    switch = folder / f"switch{site}"
    start(stack, namespace, "vde_switch", "--hub", "--tap", f"far{site}", "--sock", switch, **_SILENT)
    wait_for((switch / "ctl").exists)
    start(stack, hub, "wirefilter", "-v", f"{switch}:tap://near{site}", "-d", delay, **_SILENT)
    wait_for(lambda: has_carrier(hub, f"near{site}") and has_carrier(namespace, f"far{site}"))


def set_up_and_run(delay, rows):
    compile_kernels()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        parts = tables.split(tables.cover_like(rows), len(SITES))
        files = [tables.write_csv(folder / f"{site}.csv", parts[site - 1]) for site in SITES]
        init_cluster(folder, files, SiteTerms(allow_rows=rows), base_port=PORT, host="10.77.{site}.2")
        hub = new_namespace(stack, "coordinator")
        serve = [sys.executable, "-m", "farflung", "site", "serve", "--quiet", "--until-input-ends"]
        for site in SITES:
            namespace = new_namespace(stack, site)
            join(stack, hub, namespace, site, delay, folder)
            start(stack, namespace, *serve, folder / str(site), env=os.environ | {"NUMBA_NUM_THREADS": "1"})
        again = [sys.executable, "-m", "benchmarks.namespaces", "--rows", str(rows), "--cluster", folder]
        return subprocess.run(["ip", "netns", "exec", hub, *again]).returncode


def coordinate(cluster, rows):
    """Runs inside the coordinator's namespace."""
    sites = farflung.connect(cluster)
    sites.status(wait=120)
    round_trip = min(
        timed(lambda: socket.create_connection(("10.77.1.2", PORT), 5).close())[1] for _ in "abc"
    )
    result, top_seconds = timed(lambda: farflung.top(sites, N, K, scale="none"))
    _, fit_seconds = timed(lambda: farflung.fit(sites))

    table = tables.cover_like(rows)
    weights = peers.kd_tree_weights(table, K)
    starts = np.cumsum([0, *map(len, tables.split(table, len(SITES)))])
    found = [starts[int(each.site) - 1] + each.row for each in result.outliers]
    exact = found == np.argsort(-weights)[:N].tolist()
    exact &= np.allclose([each.weight for each in result.outliers], weights[found], rtol=1e-9, atol=0)
    print(f"{rows:,} rows at {len(SITES)} sites, round trip {1000 * round_trip:.0f} ms")
    print(f"top: {top_seconds:.1f} s, {result.rounds} rounds, {result.rows_disclosed} rows sent")
    print(f"fit: {fit_seconds:.1f} s")
    print(f"same top {N} as cKDTree on the pooled rows: {'yes' if exact else 'NO'}")
    return 0 if exact else 1


def timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--delay", type=int, default=50, help="milliseconds, each way")
    parser.add_argument("--rows", type=int, default=120_000)
    parser.add_argument("--cluster", help=argparse.SUPPRESS)
    given = parser.parse_args()
    sys.exit(
        coordinate(given.cluster, given.rows) if given.cluster else set_up_and_run(given.delay, given.rows)
    )
