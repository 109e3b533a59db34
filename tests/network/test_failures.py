"""Real daemons that are killed, frozen and restarted, and a coordinator that is killed."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import farflung
from protocol.codec import encode
from protocol.errors import SiteFailed, SiteRefused
from protocol.messages.columns import Adopt, Describe, FeatureSpace, NumberColumn, TableOptions
from protocol.messages.top import Candidates, Definition, Fetch, Measure, Offer, StartSearch
from tests.daemons import edit, start_cluster
from tests.network.peers import PATIENCE, eventually, once_before
from tests.network.tables import (
    FIT_STEPS,
    TOP_STEPS,
    K,
    N,
    assert_exact,
    make_parts,
    write_table,
    write_tables,
)

PHASES = [("top", step) for step in TOP_STEPS] + [("fit", step) for step in FIT_STEPS]
FIT = {"seed": 0, "detectors": ["kmeans"]}


def run(job, sites):
    return farflung.top(sites, N, K) if job == "top" else farflung.fit(sites, **FIT)


@contextmanager
def a_job_at_each_phase(cluster, timeout):
    """Holds twelve jobs, each just before another request to south, while the block does something to it.

    The jobs go on when the block ends, or sooner if it calls `go_on`. `outcomes` holds their futures.
    """
    for name in cluster.names:
        edit(cluster.site_file(name), max_jobs=100)
    edit(cluster.path, timeout=timeout)
    arrived, released = threading.Semaphore(0), threading.Event()

    def hold():
        arrived.release()
        released.wait()

    with ThreadPoolExecutor(len(PHASES)) as threads:
        try:
            outcomes = {}
            for job, step in PHASES:
                outcomes[job, step] = threads.submit(run, job, once_before(cluster.connect(), step, hold))
                assert arrived.acquire(timeout=PATIENCE), outcomes[job, step].exception(0)
            yield outcomes, released.set
        finally:
            released.set()


def assert_right(outcomes, cluster, parts):
    undisturbed = farflung.fit(cluster.connect(), **FIT).stored
    for (job, _), outcome in outcomes.items():
        if job == "top":
            assert_exact(outcome.result(), parts)
        else:  # but for the alert level, which rests on a noisy count
            assert [encode(each.model) for each in outcome.result().stored.members] == [
                encode(each.model) for each in undisturbed.members
            ]


def assert_south_named(outcomes, words):
    for outcome in outcomes.values():
        with pytest.raises(SiteFailed, match=f"site south: {words}") as caught:
            outcome.result()
        assert caught.value.sites == ("south",)


@pytest.mark.slow
def test_a_site_restarted_at_any_phase_is_ridden_out(cluster, parts):
    with a_job_at_each_phase(cluster, timeout=100) as (outcomes, go_on):
        cluster.freeze("south")
        go_on()
        time.sleep(0.2)  # so that it dies with the requests in its sockets
        cluster.kill("south")
        cluster.start("south")
    assert_right(outcomes, cluster, parts)


def test_a_site_frozen_for_a_while_at_any_phase_is_ridden_out(cluster, parts):
    with a_job_at_each_phase(cluster, timeout=7.5) as (outcomes, go_on):
        cluster.freeze("south")
        go_on()
        time.sleep(2.2)  # long enough for heartbeats to drop the links
        cluster.thaw("south")
    assert_right(outcomes, cluster, parts)


def test_a_site_that_stays_dead_from_any_phase_is_named(cluster):
    with a_job_at_each_phase(cluster, timeout=4) as (outcomes, _):
        cluster.kill("south")
    assert_south_named(outcomes, "nothing listens")
    eventually(lambda: cluster.connect(without=["south"]).status()["north"].jobs == 0)


@pytest.mark.slow
def test_a_site_that_stays_frozen_from_any_phase_is_named(cluster):
    with a_job_at_each_phase(cluster, timeout=4) as (outcomes, _):
        cluster.freeze("south")
    assert_south_named(outcomes, "no answer .* frozen")


@pytest.mark.slow
def test_by_default_a_frozen_site_is_named_within_15_seconds(cluster):
    frozen_at = []

    def freeze():
        cluster.freeze("south")
        frozen_at.append(time.monotonic())

    edit(cluster.path, timeout=None)
    with pytest.raises(SiteFailed, match="site south"):
        farflung.top(once_before(cluster.connect(), "Offer", freeze), N, K)
    assert time.monotonic() - frozen_at[0] < 15


def test_the_command_exits_with_3_or_goes_on_without_the_site_and_says_so(cluster, command, parts):
    cluster.freeze("south")
    edit(cluster.path, timeout=2)
    failed = command("top", "--cluster", cluster.path, code=3)
    assert "site south" in failed.stderr
    assert not failed.stdout
    assert "unreachable" in command("status", "--cluster", cluster.path, code=3).stdout
    edit(cluster.path, timeout=60)
    result = farflung.top(cluster.connect(without=["south"]), N, K)
    assert result.left_out == ["south"]
    assert "without site south" in result.caption()
    north = farflung.top({"north": parts["north"]}, N, K)
    assert [each.row for each in result.outliers] == [each.row for each in north.outliers]


def test_a_killed_coordinators_job_expires(cluster, parts):
    for name in cluster.names:
        edit(cluster.site_file(name), job_expiry=0.3)
    eventually(lambda: not any(each.jobs for each in cluster.connect().status().values()))
    script = """if True:
        import sys, farflung
        def hang(line):
            if line.startswith("round"):
                print("searching", flush=True)
                sys.stdin.read()
        farflung.top(farflung.connect(sys.argv[1]), progress=hang)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, cluster.path], **pipes) as coordinator:
        assert coordinator.stdout.readline() == b"searching\n"
        assert [each.jobs for each in cluster.connect().status().values()] == [1, 1]
        coordinator.kill()
    eventually(lambda: not any(each.jobs for each in cluster.connect().status().values()))
    assert_exact(farflung.top(cluster.connect(), N, K), parts)


def test_a_changed_file_is_picked_up_between_jobs_and_never_within_one(cluster, parts):
    changed = parts | make_parts(["south"], rows=90, seed=5)
    path = cluster.path.parent.with_name("south.csv")

    def change_and_run_another_job():
        write_table(path, changed["south"])
        assert_exact(farflung.top(cluster.connect(), N, K), changed)

    assert_exact(
        farflung.top(once_before(cluster.connect(), "Adopt", change_and_run_another_job), N, K), parts
    )
    reads = cluster.log("south").count(": read 90 rows")
    assert_exact(farflung.top(cluster.connect(), N, K), changed)
    assert cluster.log("south").count(": read 90 rows") == reads


@pytest.mark.parametrize("kills", [2, pytest.param(25, marks=pytest.mark.slow)])
def test_after_kill_9_at_any_moment_the_ledger_covers_what_left_and_the_cap_holds(tmp_path, kills):
    """One row a request, so the daemon is nearly always between its gate, its ledger and its socket."""
    cap, received = 60 * kills, set()
    space = FeatureSpace(columns=[NumberColumn(name="pulse", mean=0, deviation=1, centre=0, scale=1)])

    def drain(sites, seed):
        with sites.job() as job:
            job.ask_all(Describe(job="top", site=0, options=TableOptions(ignore=("systolic", "diastolic"))))
            job.ask_all(Adopt(space=space))
            job.ask_all(StartSearch(definition=Definition(k=1, weight="sum"), own_rows=False, seed=seed))
            while True:
                keys = job.ask_all(Offer(candidates=None, lower_bound=-1, lower_key=-1, count=1))[
                    "south"
                ].keys
                received.update(job.ask_all(Fetch(keys=keys))["south"].candidates.keys.tolist())

    def in_ledger():
        return {row for entry in cluster.ledger("south") for row in entry.rows}

    files = write_tables(tmp_path, make_parts(["south"], rows=5000))
    with (
        start_cluster(tmp_path / "c", files, allow_rows=cap, timeout=100) as cluster,
        ThreadPoolExecutor() as pool,
    ):
        for seed, delay in enumerate(np.random.default_rng(0).uniform(0, 0.003, kills)):
            enough = len(received) + 5
            outcome = pool.submit(drain, cluster.connect(), seed)
            while len(received) < enough and not outcome.done():
                time.sleep(delay)
            cluster.kill("south")
            assert received <= in_ledger()
            cluster.start("south")
            assert outcome.exception()
        with pytest.raises(SiteRefused, match="cap is reached"):
            drain(cluster.connect(), 99)
        assert received <= in_ledger()
        assert len(in_ledger()) == cap


@pytest.mark.slow
def test_a_busy_site_answers_status_is_not_taken_for_dead_and_stops_on_sigterm(tmp_path):
    random = np.random.default_rng(0)
    np.save(tmp_path / "south.npy", random.normal(size=(400_000, 2)))
    columns = [NumberColumn(name=name, mean=0, deviation=1, centre=0, scale=1) for name in ("c1", "c2")]
    many = Candidates(
        keys=np.arange(2_000_000),
        points=random.normal(size=(2_000_000, 2)),
        reaches=np.full(2_000_000, np.inf),
    )
    minutes_of_work = Measure(definition=Definition(k=1, weight="sum"), candidates=many, indexed=False)
    with start_cluster(tmp_path / "c", [tmp_path / "south.npy"]) as cluster:
        edit(cluster.path, timeout=3, deadline=4)
        with cluster.connect().job() as job:
            job.ask_all(Describe(job="top", site=0, options=TableOptions()))
            job.ask_all(Adopt(space=FeatureSpace(columns=columns)))
            with pytest.raises(SiteFailed, match="no answer to Measure in 4 s"):
                job.ask_all(minutes_of_work)
        edit(cluster.path, timeout=60)
        assert cluster.connect().status()["south"].jobs == 1
        daemon = cluster.processes.pop("south")
        daemon.terminate()
        assert daemon.wait(PATIENCE) == 0
        daemon.stdin.close()
        assert cluster.log("south").endswith("INFO south: stopping\n")
