"""What an operator and an analyst do from the shell, and a daemon's long life."""

import json
import os
import signal
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import psutil
import pytest

import farflung
from farflung.admin.local_cluster import start_site, stop_sites
from farflung.admin.setup import add_site, init_cluster
from protocol.errors import InputError, SiteFailed, SiteRefused
from protocol.keys import KeyPair, SiteCard
from protocol.messages.top import rows_of
from tests.daemons import edit, reserved_port, start_cluster
from tests.interrupter import asking_south, assert_survives_ctrl_c
from tests.network.peers import PATIENCE, eventually
from tests.network.tables import COLUMNS, K, N, assert_exact, make_parts, write_table, write_tables


@pytest.mark.slow
def test_two_organisations_enrol_by_cards_and_one_dials_out(tmp_path, command, parts):
    north, south = write_tables(tmp_path, parts)
    study = tmp_path / "study/cluster.toml"
    with ExitStack() as stack:
        ports = [stack.enter_context(reserved_port()) for _ in range(2)]
        command("cluster", "init", "study", "--name", "university")
        for data, way, port in ((north, "--address", ports[0]), (south, "--dial", ports[1])):
            options = [
                "--coordinator",
                "study/coordinator.card",
                "--allow-rows",
                100,
                way,
                f"127.0.0.1:{port}",
            ]
            (tmp_path / "card").write_text(command("site", "init", data.stem, data, *options).stdout)
            command("cluster", "add", "study", "card")
            stack.callback(stop_sites, start_site(tmp_path / data.stem / "site.toml", 1))
        for key in tmp_path.glob("*/*.key"):
            secret = KeyPair.read(key).secret.hex().encode()
            assert [file for file in tmp_path.rglob("*.*") if secret in file.read_bytes()] == [key]

        edit(study, timeout=60)
        command("status", "--cluster", study, "--wait", PATIENCE)
        with ThreadPoolExecutor() as threads:  # they take turns at the port that south dials
            for result in threads.map(lambda _: farflung.top(farflung.connect(study), N, K), range(2)):
                assert_exact(result, parts)

        site = tmp_path / "south/site.toml"
        listed = tomllib.loads(site.read_text())["coordinators"]
        edit(site, coordinators=[])
        assert "key not accepted" in str(farflung.connect(study).status()["south"])
        edit(site, coordinators=listed)
        assert farflung.connect(study).status(wait=PATIENCE)["south"].ready  # so it dialled again

        cards = tomllib.loads(study.read_text())["sites"]
        edit(study, timeout=15, sites=[cards[1] | {"key": KeyPair.generate().public}])
        assert "wrong site key" in str(farflung.connect(study).status()["south"])
        edit(study, sites=cards)
    edit(study, timeout=1)
    with pytest.raises(SiteFailed, match="site south: it has not dialled in"):
        farflung.top(farflung.connect(study, without=["north"]))
    (job, _) = json.loads(command("site", "ledger", "south", "--json").stdout)["jobs"]
    assert (job["coordinator"], job["purpose"]) == ("university", "top")
    assert job["rows"] == sorted(rows_of(np.array(list(result.traffic["south"].rows))))
    assert job["distances"] == result.traffic["south"].distances


def test_init_pins_the_columns_and_the_id_and_permits_no_rows(tmp_path, parts):
    path = init_cluster(tmp_path / "c", write_tables(tmp_path, parts))
    south = tomllib.loads((tmp_path / "c/south/site.toml").read_text())
    assert (south["columns"], south["id"]) == (list(COLUMNS), "patient_id")
    assert (south["allow_rows"], south["min_group"], south["listen"]) == (0, 10, "127.0.0.1:7601")
    assert farflung.connect(path.parent).names == ("north", "south")


def test_setting_up_never_writes_over_a_key_or_lists_a_site_twice(tmp_path, parts):
    files = write_tables(tmp_path, parts)
    with pytest.raises(InputError, match="two sites are named north"):
        init_cluster(tmp_path / "c", [files[0], files[0]])
    with pytest.raises(InputError, match="a port from 1 to 65535"):
        init_cluster(tmp_path / "c", files, base_port=65535)
    assert not (tmp_path / "c").exists()
    path = init_cluster(tmp_path / "c", files)
    with pytest.raises(InputError, match="never written over"):
        init_cluster(tmp_path / "c", files)
    card = SiteCard(**tomllib.loads(path.read_text())["sites"][0])
    with pytest.raises(InputError, match="have one key"):
        add_site(path, card.model_copy(update={"name": "other"}))
    with pytest.raises(InputError, match="no site named west"):
        farflung.connect(path, without=["west"])


@pytest.mark.slow
def test_a_preview_matches_what_is_then_sent_and_leaves_no_trace(cluster, command):
    site = cluster.site_file("south")
    entries = cluster.ledger("south")
    preview = json.loads(command("site", "preview", site, "--json").stdout)["jobs"]
    assert cluster.ledger("south") == entries
    assert not site.with_name("worklists").exists()
    assert preview["top"]["obstacle"] is None

    sent = farflung.top(cluster.connect(without=["north"])).traffic["south"]
    replies = preview["top"]["replies"]
    assert sum(reply["bytes"] for reply in replies) == sent.bytes_sent
    rows = [reply["content"]["candidates"]["keys"] for reply in replies if reply["reply"] == "Rows"]
    assert set().union(*rows) == sent.rows

    edit(site, allow_rows=0)
    shown = command("site", "preview", site).stdout
    assert "top: refused" in shown
    assert all(word in shown for word in (*COLUMNS, "differentially private", "south-patient"))


def test_a_job_that_meets_the_cap_exits_with_4_and_is_not_exact(cluster, command):
    sent = cluster.connect().status()["south"].rows_sent
    edit(cluster.site_file("south"), allow_rows=0)
    with pytest.raises(SiteRefused, match="site south: it sends summaries only"):
        farflung.top(cluster.connect())
    path = cluster.path.parent.with_name("south.csv")
    path.write_text(path.read_text().replace("south-patient", "new-patient"))
    edit(cluster.site_file("south"), allow_rows=sent + 10)
    done = command("top", "--cluster", cluster.path, "--json", "-k", K, code=4)
    assert "site south: its cap is reached" in done.stderr
    result = json.loads(done.stdout)
    assert result["exact"] is False
    assert result["outliers"]
    assert cluster.connect().status()["south"].rows_sent <= sent + 10


def test_a_round_that_one_cap_stops_spends_no_other_sites_cap(cluster):
    def rows_sent():
        return {name: each.rows_sent for name, each in cluster.connect().status().items()}

    write_tables(cluster.path.parent.parent, make_parts(cluster.names, seed=99))  # rows that have never left
    before = rows_sent()
    edit(cluster.site_file("south"), allow_rows=before["south"] + 1)
    with pytest.raises(farflung.CapReached, match="site south: its cap is reached") as refusal:
        farflung.top(cluster.connect(), 40, K)
    assert (refusal.value.partial.exact, refusal.value.partial.rows_disclosed) == (False, 0)
    assert rows_sent() == before


@pytest.mark.parametrize("harm", ["table gone", "table broken", "ledger gone"])
def test_a_site_that_cannot_run_jobs_is_not_ready(cluster, command, harm):
    site = cluster.site_file("south")
    file = site.with_name("ledger.jsonl") if "ledger" in harm else cluster.path.parent.with_name("south.csv")
    kept = file.rename(file.with_suffix(".kept"))
    try:
        if "broken" in harm:
            file.write_text(kept.read_text() + "p,1,n.d.,3,4,5\n")
        eventually(lambda: cluster.connect().status()["south"].fault)
        done = command("status", "--cluster", cluster.path, "--json", code=3)
        assert [each["state"] for each in json.loads(done.stdout)["sites"]] == ["ready", "failing"]
        assert f"its {harm.split()[0]}" in command("site", "check", site, code=3).stderr
        assert "n.d." not in done.stdout + done.stderr
        assert ("no ledger" in command("site", "ledger", site).stdout) == ("ledger" in harm)
    finally:
        kept.replace(file)
    assert cluster.connect().status(wait=PATIENCE)["south"].ready


def test_sites_that_run_already_are_not_started_again(cluster, command):
    said = command("cluster", "up", cluster.path.parent, code=2).stderr
    assert "already running" in said
    assert "ready" not in said.replace("already", "")


def test_a_model_remembers_the_id_column_that_the_sites_pinned(cluster, parts, tmp_path):
    table = write_table(tmp_path / "south.csv", parts["south"] * 10)
    for model in (
        farflung.fit(cluster.connect()),
        farflung.top(cluster.connect(), 20, K, solving_set=True).model,
    ):
        worst = farflung.score(model, table).worst[0]
        assert worst.id == f"south-patient-{worst.row}"


async def test_it_works_inside_a_running_event_loop(cluster, parts):
    with farflung.connect(cluster.path) as sites:
        assert_exact(farflung.top(sites, N, K), parts)


@pytest.mark.slow
def test_200_jobs_leave_memory_and_descriptors_flat(cluster):
    daemon, sites = psutil.Process(cluster.processes["south"].pid), cluster.connect(without=["north"])
    write_tables(cluster.path.parent.parent, make_parts(["south"], rows=2000))  # a leaked job takes 0.1 MB

    def after(jobs):
        for _ in range(jobs):
            farflung.top(sites, N, K)
        return daemon.memory_info().rss, daemon.num_fds(), daemon.num_threads(), psutil.Process().num_fds()

    memory, *counts = after(10)
    later_memory, *later_counts = after(200)
    assert later_memory - memory < 8e6
    assert all(later <= count + 2 for later, count in zip(later_counts, counts, strict=True))


@contextmanager
def running(*arguments, sites, **options):
    """A command whose sites have started. On leaving, it and they must all be gone."""
    words = [sys.executable, "-m", "farflung", *map(str, arguments)]
    # A test run that was started in the background ignores SIGINT, and would pass that on.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        words, stderr=subprocess.PIPE, text=True, start_new_session=True, **options
    ) as parent:
        try:
            children = eventually(
                lambda: len(found := psutil.Process(parent.pid).children()) == sites and found
            )
            yield parent, children
            assert "Traceback" not in parent.communicate(timeout=PATIENCE)[1]  # the sites hold this pipe too
            eventually(lambda: not any(map(is_alive, children)))
        finally:
            parent.kill()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
@pytest.mark.slow
def test_cluster_up_shares_the_cores_and_its_sites_end_with_it(tmp_path, parts, ending):
    with start_cluster(tmp_path / "c", write_tables(tmp_path, parts), start=False) as cluster:
        env = os.environ | {"NUMBA_NUM_THREADS": "6"}
        with running("cluster", "up", tmp_path / "c", sites=2, env=env) as (parent, children):
            assert all(each.ready for each in cluster.connect().status(wait=PATIENCE).values())
            assert [child.environ()["NUMBA_NUM_THREADS"] for child in children] == ["3", "3"]
            os.killpg(parent.pid, ending)


def test_a_site_that_cannot_start_says_why(cluster, tmp_path, parts, command):
    init_cluster(tmp_path / "c", write_tables(tmp_path, parts)[:1], base_port=cluster.port("south"))
    assert "Address already in use" in command("site", "serve", "c/north", code=2).stderr


@pytest.mark.slow
def test_the_demo_finds_the_planted_rows_and_writes_its_report(tmp_path):
    with running("demo", sites=6, cwd=tmp_path, stdout=subprocess.PIPE) as (parent, _):
        output = parent.stdout.read()
    assert parent.returncode == 0
    assert "top found 10 of the 10 planted rows" in output
    assert "fit found 10 of the 10 planted rows" in output
    assert "N-04381" in (tmp_path / "farflung-demo.html").read_text()
    assert "west, temperature_c: About 98." in output
    assert "Fahrenheit" in (tmp_path / "farflung-demo-compare.html").read_text()


@pytest.mark.slow
def test_the_demo_leaves_nothing_behind_after_ctrl_c(tmp_path):
    with running("demo", sites=6, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}) as (parent, _):
        os.killpg(parent.pid, signal.SIGINT)
    assert parent.returncode == 130
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_ctrl_c_at_any_point_of_a_request_neither_hangs_nor_leaks(cluster, parts):
    assert_survives_ctrl_c(asking_south, cluster.path, places=300)
    assert_exact(farflung.top(cluster.connect(), N, K), parts)


@pytest.mark.slow
def test_32_sites_on_one_machine(tmp_path):
    parts = make_parts([f"site{number}" for number in range(32)], rows=60)
    with start_cluster(tmp_path / "c", write_tables(tmp_path, parts), timeout=60) as cluster:
        assert_exact(farflung.top(cluster.connect(), N, K), parts)
        assert len(farflung.fit(cluster.connect(), detectors="kmeans").stored.members) == 32
