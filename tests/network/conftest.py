import signal
import tomllib
from contextlib import ExitStack

import pytest

from tests.daemons import edit, start_cluster
from tests.network.peers import Proxy
from tests.network.tables import make_parts, write_tables


@pytest.fixture(scope="session")
def parts():
    return make_parts(("north", "south"))


@pytest.fixture(scope="session")
def _running(tmp_path_factory, parts):
    folder = tmp_path_factory.mktemp("shared")
    with start_cluster(folder / "cluster", write_tables(folder, parts), timeout=60) as cluster:
        yield cluster


@pytest.fixture
def cluster(_running, parts):
    """Two daemons that the tests share. Whatever a test does to them or their files is put right."""
    files = [_running.path, *map(_running.site_file, _running.names)]
    files += [_running.path.parent.with_name(f"{name}.csv") for name in parts]
    saved = {file: file.read_bytes() for file in files}
    yield _running
    for file, content in saved.items():
        if not file.exists() or file.read_bytes() != content:
            file.write_bytes(content)
    for name in _running.names:
        if name in _running.processes:
            _running.processes[name].send_signal(signal.SIGCONT)
        else:
            _running.start(name)
    _running.wait_until_ready()


@pytest.fixture
def redirect(cluster):
    """Changes south's card in cluster.toml."""

    def change(**values):
        north, south = tomllib.loads(cluster.path.read_text())["sites"]
        edit(cluster.path, sites=[north, south | values])

    return change


@pytest.fixture
def proxy(cluster, redirect):
    """The link to south runs through this."""
    with ExitStack() as stack:
        proxy = stack.enter_context(Proxy(cluster.port("south")))
        redirect(address=f"127.0.0.1:{proxy.port}")
        yield proxy
