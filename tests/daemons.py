"""Real site daemons on free loopback ports, for any test that needs a cluster."""

import re
import signal
import socket
import sys
import tomllib
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import tomli_w

from farflung.admin.local_cluster import LocalSites, start_site, stop_sites
from farflung.admin.setup import SiteTerms, init_cluster
from farflung.backends.cluster import connect
from protocol.messages.columns import TableOptions
from protocol.settings import host_and_port
from site_node.privacy.ledger import read_entries


def edit(path, **values):
    """Set top-level values in a TOML file, in one step, as an editor would. None removes one."""
    settings = tomllib.loads(path.read_text()) | values
    draft = path.with_suffix(".draft")
    draft.write_text(tomli_w.dumps({name: value for name, value in settings.items() if value is not None}))
    draft.replace(path)


@contextmanager
def reserved_port(port=0):
    """Bound but not listening: a daemon may take the port, while the kernel hands it to no one else."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", port))
        port = holder.getsockname()[1]
        if sys.platform != "linux":  # only Linux lets the two share it
            holder.close()
        yield port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Cluster(LocalSites):
    """`path` is cluster.toml, and `processes` holds each running site by name."""

    def __init__(self, path):
        super().__init__(path)
        self.path = path
        self.cards = {card["name"]: card for card in tomllib.loads(path.read_text())["sites"]}
        self.names = list(self.cards)

    def connect(self, **options):
        return connect(self.path, **options)

    def port(self, name):
        return host_and_port(self.cards[name]["address"])[1]

    def site_file(self, name):
        return self.path.parent / name / "site.toml"

    def log(self, name):
        return self.site_file(name).with_name("log").read_text()

    def ledger(self, name):
        return list(read_entries(self.site_file(name).with_name("ledger.jsonl")))

    def start(self, name):
        with self.site_file(name).with_name("log").open("ab") as log:
            self.processes[name] = start_site(self.site_file(name), cores=1, log=log)

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        stop_sites(process)

    def freeze(self, name):
        self.processes[name].send_signal(signal.SIGSTOP)

    def thaw(self, name):
        self.processes[name].send_signal(signal.SIGCONT)

    def stop(self):
        """Every daemon must still be running, stop cleanly, and leave no process or port behind."""
        ended = self.ended()
        running = [psutil.Process(each.pid) for name, each in self.processes.items() if name not in ended]
        family = running + [child for each in running for child in each.children(recursive=True)]
        for name in self.processes:
            self.thaw(name)
        stop_sites(*self.processes.values())
        assert not ended, {name: self.log(name)[-3000:] for name in ended}
        assert all(code == 0 for code in self.ended().values()), self.ended()
        assert not [each for each in family if each.is_running()]
        assert not [name for name in self.names if is_listening(self.port(name))]


@contextmanager
def start_cluster(folder, files, allow_rows=10**9, min_group=10, timeout=15, start=True, terms=(), **reading):
    """Run a daemon for each file until the block ends. `reading` holds table options, such as `id`.

    `terms` holds other fields of `SiteTerms`, such as `person`.
    """
    offer = SiteTerms(allow_rows, min_group, TableOptions(**reading), **dict(terms))
    path = init_cluster(Path(folder), [Path(file) for file in files], offer, base_port=0)
    path.write_text(re.sub(r"(?m)^timeout = .*", f"timeout = {timeout}", path.read_text()))
    cluster = Cluster(path)
    with ExitStack() as stack:
        stack.callback(cluster.stop)
        for name in cluster.names:
            stack.enter_context(reserved_port(cluster.port(name)))
        if start:
            for name in cluster.names:
                cluster.start(name)
            cluster.wait_until_ready()
        yield cluster
