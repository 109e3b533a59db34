"""Runs a cluster's sites as processes on this machine."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

import farflung
from anomaly_math.runtime.cores import core_count
from coordinator.network.replies import joined
from farflung.backends.cluster import connect
from protocol.errors import FarflungError, InputError, SiteFailed, SiteRefused
from protocol.messages.status import SiteStatus
from site_node.daemon.warm_up import warm_up
from site_node.privacy.ledger import require_idle
from site_node.settings import SITE_FILE, read_site

_THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_START_SECONDS = 15
_STOP_SECONDS = 5


def compile_kernels() -> None:
    """Fill the kernel cache once, or each site on this machine would compile the same code at once."""
    warm_up()
    tables = np.random.default_rng(0).normal(size=(2, 60, 2))
    farflung.fit(list(tables), detectors="kmeans").score(tables[0])


def start_site(site: Path, cores: int, *options: str, log: IO[Any] | None = None) -> subprocess.Popen[bytes]:
    """The site stops when its standard input closes, which happens however this process ends."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "farflung", "site", "serve", str(site), "--until-input-ends", *options],
        env=os.environ | dict.fromkeys(_THREAD_VARIABLES, str(cores)),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=log,
        start_new_session=True,  # Ctrl-C reaches us alone, and we stop the sites
    )


def stop_sites(*processes: subprocess.Popen[bytes]) -> None:
    for process in processes:
        assert process.stdin is not None
        process.stdin.close()
    give_up = time.monotonic() + _STOP_SECONDS
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, give_up - time.monotonic()))
        process.kill()
        process.wait()


class LocalSites:
    def __init__(self, cluster: Path) -> None:
        self.cluster = cluster
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def wait_until_ready(self) -> None:
        """A table may take any time to load, but a site that ends or refuses us is an error."""
        elsewhere = set(connect(self.cluster).names) - set(self.processes)
        sites = connect(self.cluster, without=elsewhere)
        started = time.monotonic()
        while True:
            found = sites.status(wait=0.5)
            self.check_running()
            refusals = {name: each for name, each in found.items() if isinstance(each, SiteRefused)}
            # Another cluster may hold the port. Then our own site is about to end, with a clearer message.
            if refusals and time.monotonic() - started > _START_SECONDS:
                raise joined(refusals)
            if all(isinstance(each, SiteStatus) and each.ready for each in found.values()):
                return

    def ended(self) -> Mapping[str, int]:
        return {
            name: code for name, process in self.processes.items() if (code := process.poll()) is not None
        }

    def check_running(self) -> None:
        errors: dict[str, FarflungError] = {
            name: SiteFailed(f"site {name} {how_it_ended(code)}", [name])
            for name, code in self.ended().items()
        }
        if errors:
            raise joined(errors)


def how_it_ended(code: int) -> str:
    return f"was ended by {signal.Signals(-code).name}" if code < 0 else f"ended with exit code {code}"


@contextmanager
def run_sites(cluster: Path, *, quiet: bool = False) -> Iterator[LocalSites]:
    """Start each site whose folder lies beside cluster.toml. They share this machine's cores evenly."""
    files = {name: cluster.parent / name / SITE_FILE for name in connect(cluster).names}
    files = {name: file for name, file in files.items() if file.exists()}
    if not files:
        raise InputError(f"no site of {cluster} has its folder here. Run `farflung site serve` at each site")
    for file in files.values():
        require_idle(read_site(file).ledger)  # a mistake is reported before anything starts
    compile_kernels()
    local = LocalSites(cluster)
    cores, options = max(1, core_count() // len(files)), ["--quiet"] * quiet
    try:
        for name, file in files.items():
            local.processes[name] = start_site(file, cores, *options)
        yield local
    finally:
        stop_sites(*local.processes.values())
