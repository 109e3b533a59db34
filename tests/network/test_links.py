"""Links that are cut, garbled or slow, and the ZeroMQ behaviour that they bring out."""

import itertools
import os
import time

import numpy as np
import pytest
import zmq

import farflung
from protocol import sockets
from protocol.envelope import FRAME_BYTES, MAX_BODY_BYTES, Envelope
from protocol.errors import SiteFailed
from protocol.keys import KeyPair
from protocol.messages.base import Done
from protocol.messages.columns import Describe, TableOptions
from protocol.messages.status import Status
from protocol.messages.top import Candidates, Definition, Measure, Nearest
from tests.daemons import edit
from tests.network.peers import PATIENCE, FalseSite, Proxy, bare_coordinator, eventually, once_before, opened
from tests.network.tables import TOP_STEPS, K, N, assert_exact

DESCRIBE = Describe(job="top", site=0, options=TableOptions())
HEARTBEAT_BYTES = 60  # no message is shorter, encrypted


def spoil_next_message(proxy, direction, spoil):
    waiting = [spoil]

    def tamper(data, to_site):
        if waiting and to_site == direction and b"MESSAGE" in data and len(data) > HEARTBEAT_BYTES:
            return waiting.pop()(data)
        return data

    proxy.tamper = tamper


@pytest.mark.parametrize("to_site", [True, False], ids=["request lost", "reply lost"])
def test_a_link_cut_at_each_step_changes_nothing(cluster, proxy, parts, to_site):
    def entries_of(sites):
        before = len(cluster.ledger("south"))
        assert_exact(farflung.top(sites, N, K), parts)
        return [(entry.request, entry.rows, entry.distances) for entry in cluster.ledger("south")[before:]]

    entries_of(cluster.connect())  # rows that have left need no counts
    undisturbed = entries_of(cluster.connect())
    sites = cluster.connect()
    for step in TOP_STEPS:
        sites = once_before(sites, step, lambda: spoil_next_message(proxy, to_site, lambda data: None))
    assert entries_of(sites) == undisturbed  # so no request was worked on twice
    assert proxy.connections >= 2 + len(TOP_STEPS)


@pytest.mark.parametrize("to_site", [True, False], ids=["request", "reply"])
def test_a_garbled_message_is_sent_again_though_libzmq_would_not_redial(cluster, proxy, parts, to_site):
    def garble():
        spoil_next_message(proxy, to_site, lambda data: data[:-1] + bytes([data[-1] ^ 1]))

    edit(cluster.path, timeout=3600, deadline=30)  # so it is not heartbeats that mend the link
    assert_exact(farflung.top(once_before(cluster.connect(), "Measure", garble), N, K), parts)
    assert proxy.connections >= 2


def test_a_link_that_goes_silent_is_dialled_again(cluster, proxy, parts):
    def swallow():
        old = proxy.connections
        proxy.tamper = lambda data, to_site: data if proxy.connections > old else b""

    edit(cluster.path, timeout=5)
    assert_exact(farflung.top(once_before(cluster.connect(), "Fetch", swallow), N, K), parts)
    assert proxy.connections >= 2


def test_a_link_that_stays_cut_is_named(cluster, proxy):
    def cut():
        proxy.tamper = lambda data, to_site: None

    edit(cluster.path, timeout=3)
    with pytest.raises(SiteFailed, match="site south") as caught:
        farflung.top(once_before(cluster.connect(), "Offer", cut), N, K)
    assert caught.value.sites == ("south",)


def test_a_link_that_drops_every_request_is_given_up(cluster, proxy):
    proxy.tamper = lambda data, to_site: None if to_site and b"MESSAGE" in data else data
    with pytest.raises(SiteFailed, match="site south: the link dropped"):
        farflung.top(cluster.connect(), N, K)


def test_a_slow_link_gives_the_exact_answer(cluster, proxy, parts):
    proxy.bytes_per_second = 20_000
    assert_exact(farflung.top(cluster.connect(), N, K), parts)


def test_heartbeats_let_a_long_message_cross_a_slow_link_both_ways(cluster, redirect):
    rows, k = 1000, 300
    candidates = Candidates(keys=np.arange(rows), points=np.zeros((rows, k)), reaches=np.ones(rows))
    request = Measure(definition=Definition(k=k, weight="sum"), candidates=candidates)
    reply = Nearest(counts=np.full(rows, k), distances=np.zeros(rows * k))
    with FalseSite(lambda letter: letter.holding(reply).to_frames()) as site, Proxy(site.port) as proxy:
        proxy.bytes_per_second = 1_100_000  # over 2 s each way, where heartbeats allow 1.6 s of silence
        redirect(key=site.card["key"], address=f"127.0.0.1:{proxy.port}")
        edit(cluster.path, timeout=6)
        with cluster.connect(without=["north"]).job() as job:
            assert len(job.ask_all(request)["south"].distances) == rows * k
    assert proxy.connections == 1


def test_a_site_that_answers_heartbeats_but_not_requests_meets_the_deadline(cluster, redirect):
    with FalseSite(lambda letter: None) as site:
        redirect(**site.card)
        edit(cluster.path, deadline=0.5)
        with pytest.raises(SiteFailed, match=r"site south: no answer to Describe in 0\.5 s"):
            farflung.top(cluster.connect(without=["north"]))


def test_an_oversize_frame_from_a_site_is_survived(cluster, redirect):
    answers = itertools.count()

    def respond(letter):
        return letter.holding(Done()).to_frames() if next(answers) else [bytes(FRAME_BYTES + 1)]

    with FalseSite(respond) as site:
        redirect(**site.card)
        with pytest.raises(SiteFailed, match="bad answer to Describe: sent Done"):  # so it was asked again
            farflung.top(cluster.connect(without=["north"]))


def test_many_frames_do_not_escape_the_size_limit(cluster):
    frames = Envelope(os.urandom(16), 1, "Describe").to_frames() + [b"x"] * (
        MAX_BODY_BYTES // FRAME_BYTES + 1
    )
    with bare_coordinator(cluster) as bare:
        assert "more than 128 MiB" in opened(bare.exchange(frames)).text
        assert "malformed" in opened(bare.exchange(frames[:-1])).text


def test_a_flood_that_is_never_read_does_not_stop_the_daemon(cluster):
    with bare_coordinator(cluster) as bare:
        for _ in range(5_000):
            bare.socket.send_multipart(Envelope().holding(Status()).to_frames())
        time.sleep(0.6)  # heartbeats now meet whatever is queued
        assert cluster.connect().status(wait=30)["south"].ready


def test_heartbeats_never_meet_a_full_queue():
    """If they did, libzmq would drop the link or abort the process."""
    with FalseSite(lambda letter: None) as site, zmq.Context() as context:
        site.flood = Envelope(kind="Probe")
        link = sockets.coordinator_socket(
            context, KeyPair.generate(), site.card["key"], ping=0.1, silence=1.5
        )
        endpoint = sockets.Endpoint(link, site.card["address"], dial=True)
        try:
            endpoint.open()
            eventually(lambda: sockets.send(link, Envelope().holding(Status())))
            assert link.poll(PATIENCE * 1000)
            time.sleep(2.5)  # reading nothing
            assert zmq.Event.DISCONNECTED not in endpoint.events()
        finally:
            endpoint.close()


def test_a_repeated_request_gets_the_same_reply_and_no_second_entry(cluster):
    with bare_coordinator(cluster) as bare:
        frames = Envelope(bare.job, 1).holding(DESCRIBE).to_frames()
        first = bare.exchange(frames)
        entries = cluster.ledger("south")
        assert first.kind == "Description"
        assert bare.exchange(frames) == first
        assert cluster.ledger("south") == entries
        assert (
            "out of order" in opened(bare.exchange(Envelope(bare.job, 3).holding(DESCRIBE).to_frames())).text
        )


def test_a_job_outlives_its_expiry_while_its_link_is_there(cluster, parts):
    edit(cluster.site_file("south"), job_expiry=0.1)
    before = cluster.log("south").count("top for")
    assert_exact(farflung.top(once_before(cluster.connect(), "Offer", lambda: time.sleep(0.6)), N, K), parts)
    assert cluster.log("south").count("top for") == before + 1


def test_a_full_site_says_so_and_gives_an_orphans_place_away(cluster, parts):
    edit(cluster.site_file("south"), job_expiry=0.1)
    eventually(lambda: cluster.connect().status()["south"].jobs == 0)
    edit(cluster.site_file("south"), max_jobs=1, job_expiry=600)
    with bare_coordinator(cluster) as bare:
        bare.ask(DESCRIBE)
        with pytest.raises(SiteFailed, match="site south: it is busy with other jobs"):
            farflung.top(cluster.connect(), N, K)
        bare.job = os.urandom(16)  # so it leaves without closing the first

    def opens():
        with bare_coordinator(cluster) as second:
            return hasattr(second.ask(DESCRIBE), "rows")

    eventually(opens)
