"""Host names, dropped packets and full disks: real daemons and commands, in namespaces of their own."""

import json
import time
import tomllib

import pytest

from farflung.admin.setup import init_cluster
from tests.daemons import edit
from tests.network.namespace import namespace
from tests.network.peers import PATIENCE, eventually
from tests.network.tables import make_parts, write_tables

pytestmark = pytest.mark.xdist_group("hosts")


def new_cluster(folder, names, **options):
    return init_cluster(folder / "cluster", write_tables(folder, make_parts(names)), **options)


def change_card(cluster, **values):
    """Changes the last site's card. None removes a value."""
    *others, last = tomllib.loads(cluster.read_text())["sites"]
    edit(cluster, sites=[*others, {name: value for name, value in (last | values).items() if value}])


def states(inside, cluster, *options, code=0):
    sites = json.loads(inside.farflung("status", "--cluster", cluster, "--json", *options, code=code).stdout)
    return {site["site"]: site["error"] or site["state"] for site in sites["sites"]}


@pytest.fixture(scope="module")
def _running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    with namespace(folder) as inside:
        cluster = new_cluster(folder, ("north", "south"), host="{site}.test", base_port=7600)
        inside.name("north.test", "127.0.0.1")
        inside.name("south.test", "127.0.0.1")
        disk = folder / "disk"
        disk.mkdir()
        inside.run("mount", "-t", "tmpfs", "-o", "size=4m", "disk", disk)
        edit(cluster.parent / "north/site.toml", listen="127.0.0.1:7600")
        edit(cluster.parent / "south/site.toml", ledger=str(disk / "ledger.jsonl"))
        for name in ("north", "south"):
            inside.start("site", "serve", cluster.parent / name, "--quiet")
        states(inside, cluster, "--wait", PATIENCE)
        yield inside, cluster


@pytest.fixture
def running(_running):
    inside, _ = _running
    yield _running
    inside.name("north.test", "127.0.0.1")
    inside.name("south.test", "127.0.0.1")


READY = {"north": "ready", "south": "ready"}


@pytest.mark.parametrize(("slow", "healthy"), [("north", "south"), ("south", "north")])
def test_a_slow_name_is_blamed_on_its_own_site_alone(running, slow, healthy):
    inside, cluster = running
    inside.name(f"{slow}.test", "127.0.0.1", delay=25)
    found = states(inside, cluster, code=3)
    assert found[healthy] == "ready"
    assert f"the name server has not answered for {slow}.test" in found[slow]


def test_a_misspelt_name_is_not_blamed_on_the_daemon(running):
    inside, cluster = running
    inside.name("south.test")
    found = states(inside, cluster, code=3)
    assert found == READY | {
        "south": "site south: no host is named south.test. Check its address in cluster.toml"
    }


def test_a_name_with_only_an_ipv6_address_is_reached(running):
    inside, cluster = running
    inside.name("south.test", "::1")
    assert states(inside, cluster) == READY


def test_each_address_of_a_name_is_tried(running):
    inside, cluster = running
    inside.drop_packets()
    inside.name("north.test", "10.77.0.9", "127.0.0.1", "::1")
    assert states(inside, cluster) == READY


def test_a_full_disk_is_not_ready_until_it_has_room(running):
    inside, cluster = running
    site, filler = cluster.parent / "south", cluster.parent.with_name("disk") / "filler"
    inside.run("cp", "/dev/zero", filler, code=1)
    try:
        assert "its ledger's disk is full" in states(inside, cluster, code=3)["south"]
        assert "its ledger's disk is full" in inside.farflung("site", "check", site, code=3).stderr
    finally:
        inside.run("rm", filler)
    inside.farflung("site", "check", site)


@pytest.mark.parametrize("harm", ["read-only", "a file"])
def test_a_worklist_folder_that_cannot_be_written_is_not_ready(running, harm):
    inside, cluster = running
    folder = cluster.parent / "south/worklists"
    if harm == "a file":
        folder.touch()
    else:
        folder.mkdir()
        inside.run("mount", "-t", "tmpfs", "-o", "ro", "disk", folder)
    try:
        assert "its folder for worklists" in states(inside, cluster, code=3)["south"]
        assert "its folder for worklists" in inside.farflung("site", "check", folder.parent, code=3).stderr
    finally:
        if harm == "read-only":
            inside.run("umount", folder)
        inside.run("rm", "-r", folder)


def dialling_site(inside, folder, address):
    cluster = new_cluster(folder, ("east",), base_port=7600)
    change_card(cluster, address=None, listen="[::]:7600")
    edit(cluster.parent / "east/site.toml", listen=None, dial=address)
    with (log := folder / "log").open("w") as file:
        inside.start("site", "serve", cluster.parent / "east", stderr=file)
    eventually(lambda: "ready" in log.read_text())
    return cluster, log


def test_a_site_that_dials_out_reports_an_unknown_name_and_follows_it_when_it_moves(tmp_path):
    with namespace(tmp_path) as inside:
        cluster, log = dialling_site(inside, tmp_path, "analyst.test:7600")
        eventually(lambda: "no host is named analyst.test" in log.read_text())
        inside.name("analyst.test", "10.77.0.9")
        time.sleep(2)
        inside.name("analyst.test", "::1")
        assert states(inside, cluster, "--wait", PATIENCE) == {"east": "ready"}
        assert log.read_text().count("no host is named") == 1


@pytest.mark.slow
def test_a_site_that_dials_out_is_back_soon_after_packets_were_dropped(tmp_path):
    with namespace(tmp_path) as inside:
        inside.drop_packets()
        cluster, _ = dialling_site(inside, tmp_path, "10.77.0.1:7600")
        time.sleep(45)  # TCP itself would not try again until after a minute
        inside.run("ip", "address", "add", "10.77.0.1/32", "dev", "lo")
        assert states(inside, cluster, "--wait", 6) == {"east": "ready"}
