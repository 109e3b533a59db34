"""What a user can get wrong, and a cluster that is down: each gets one clear line within half a minute."""

import signal
import socket
import time
import venv

import numpy as np
import pytest

import farflung
from tests.hadoop.servers import NAME_NODE, write_settings

TABLE = "hdfs:///data/west"
FAILOVER = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"


@pytest.fixture
def refused(hadoop, command):
    seconds = []

    def run(*arguments, code):
        started = time.monotonic()
        said = command(*arguments, "--spark", "yarn", code=code).stderr
        seconds.append(time.monotonic() - started)
        assert "\tat " not in said and "Exception" not in said, said
        return said.splitlines()[-1]

    yield run
    assert max(seconds, default=0) < 30


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("data/north.csv", "hdfs://127.0.0.1:8020/user/ana/data/north.csv: there is no such file"),
        ("hdfs://data/north.csv", "no host is named data"),
        ("hdfs:///private.csv", "Permission denied: user=ana, access=READ"),
    ],
)
def test_a_wrong_path(refused, path, message):
    assert message in refused("top", path, code=2)


def test_a_folder_that_may_not_be_written(refused, tmp_path):
    farflung.fit(np.random.default_rng(0).normal(size=(200, 2))).save(tmp_path / "model.ffm")
    said = refused("score", "model.ffm", TABLE, "-o", "hdfs:///data/new/scores", code=2)
    assert "Cannot write hdfs:///data/new/scores: Permission denied: user=ana, access=WRITE" in said


def test_no_settings(refused, monkeypatch):
    monkeypatch.delenv("HADOOP_CONF_DIR")
    assert "needs HADOOP_CONF_DIR" in refused("top", TABLE, code=2)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"yarn.resourcemanager.address": "127.0.0.1:9"}, "ResourceManager (127.0.0.1:9) gave no answer"),
        ({"fs.defaultFS": "hdfs://127.0.0.1:9"}, "Connection refused. Is its file system running?"),
    ],
    ids=["YARN", "HDFS"],
)
def test_a_server_that_is_not_there(refused, monkeypatch, tmp_path, setting, message):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(write_settings(tmp_path / "settings", setting)))
    assert message in refused("top", TABLE, code=3)


def test_a_name_node_is_found_behind_one_that_is_switched_off(refused, monkeypatch, tmp_path):
    """A port whose backlog is full drops packets, as such a host would."""
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as off,
        socket.create_connection(off.getsockname()),
    ):
        pair = {
            "fs.defaultFS": "hdfs://pair",
            "dfs.nameservices": "pair",
            "dfs.ha.namenodes.pair": "off,on",
            "dfs.namenode.rpc-address.pair.off": "{}:{}".format(*off.getsockname()),
            "dfs.namenode.rpc-address.pair.on": NAME_NODE,
            "dfs.client.failover.proxy.provider.pair": FAILOVER,
            "dfs.client.failover.random.order": False,
        }
        monkeypatch.setenv("HADOOP_CONF_DIR", str(write_settings(tmp_path / "settings", pair)))
        assert "hdfs://pair/absent: there is no such file" in refused("top", "/absent", code=2)


def test_a_frozen_name_node(refused, hadoop):
    hadoop.processes["namenode"].send_signal(signal.SIGSTOP)
    try:
        assert "hdfs://127.0.0.1:8020/ gave no answer" in refused("top", TABLE, code=3)
    finally:
        hadoop.processes["namenode"].send_signal(signal.SIGCONT)


def test_executors_without_farflung_are_told_of_shipping(hadoop, command, monkeypatch, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    monkeypatch.setenv("PYSPARK_PYTHON", str(tmp_path / "bare/bin/python"))
    said = command("top", "--spark", "yarn", TABLE, code=2).stderr
    assert "has none. Install it there, or ship it" in said
