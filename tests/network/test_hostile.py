"""Malformed requests against a real daemon, and a lying site against the real coordinator halves."""

import itertools
from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import psutil
import pytest

import farflung
from protocol.codec import decode
from protocol.envelope import FRAME_BYTES, MAX_BODY_BYTES, Envelope
from protocol.errors import FarflungError, SiteFailed
from protocol.messages.columns import Describe, TableOptions
from protocol.messages.release import SendRelease
from protocol.messages.score import ScoreRows
from protocol.messages.status import Failure
from protocol.messages.top import Candidates, Fetch, Offer, Offers, Rows
from site_node.daemon.session import REQUESTS, Session
from site_node.daemon.source import Source
from site_node.privacy.gate import Gate
from site_node.privacy.ledger import Ledger
from site_node.settings import read_site
from tests.daemons import edit
from tests.network.mutations import spoil_bytes, spoil_value
from tests.network.peers import FalseSite, Watched, bare_coordinator, opened
from tests.network.tables import K, N, assert_exact

JOBS = {
    "top": lambda sites: farflung.top(sites, N, K),
    "threshold": lambda sites: farflung.top(sites, k=K, threshold=12.0),
    "published": lambda sites: farflung.top(sites, N, K, method="published", solving_set=True),
    "nested-loop": lambda sites: farflung.top(sites, N, K, method="nested-loop"),
    "fit": lambda sites: farflung.fit(sites, detectors=["kmeans"], groups=4, clusters=2),
}


def conversations(cluster):
    """The real requests of each job to south."""
    found, models = [], []
    for job in JOBS.values():
        found.append([])
        result = job(Watched(cluster.connect(), lambda requests: found[-1].append(requests.get("south"))))
        models.append(getattr(result, "model", result))
    describe = Describe(job="score", site=1, options=TableOptions())
    found += [[describe, ScoreRows(model=model.stored, site="south")] for model in models if model]
    found.append([SendRelease()])
    return [[Envelope().holding(request) for request in requests if request] for requests in found]


@pytest.mark.parametrize("count", [1_500, pytest.param(10_000, marks=pytest.mark.slow)])
def test_malformed_messages_leave_the_daemon_serving_in_bounded_memory(cluster, parts, tmp_path, count):
    edit(cluster.site_file("south"), worklists=str(tmp_path))
    talks, random, outcomes = conversations(cluster), Random(0), Counter()
    assert {letter.kind for talk in talks for letter in talk} == set(REQUESTS)
    daemon = psutil.Process(cluster.processes["south"].pid)
    before, peak = daemon.memory_info().rss, 0
    with bare_coordinator(cluster) as bare:
        while outcomes.total() - outcomes["answered"] < count:
            talk = random.choice(talks)
            stage = random.randrange(len(talk))
            bare.new_job()
            for letter in talk[:stage]:
                bare.ask_raw(letter.kind, letter.body)
            for _ in range(60):
                reply = send_something_wrong(bare, talk[stage], talks, random)
                outcomes[opened(reply).cause if reply.kind == "Failure" else "answered"] += 1
            peak = max(peak, daemon.memory_info().rss)
        bare.socket.send_multipart([bytes(FRAME_BYTES + 1)])  # libzmq drops the link for this
    assert peak - before < 2 * MAX_BODY_BYTES
    assert outcomes["protocol"] > 0.8 * count
    assert not outcomes["failed"], cluster.log("south").rpartition(" ERROR ")[2][:3000]
    assert_exact(farflung.top(cluster.connect(), N, K), parts)


def send_something_wrong(bare, due, talks, random):
    way, other = random.random(), random.choice(random.choice(talks))
    if way < 0.45:
        return bare.ask_raw(due.kind, spoil_value(due.body, random))
    if way < 0.75:
        return bare.ask_raw(due.kind, spoil_bytes(due.body, random))
    if way < 0.8:
        return bare.ask_raw(random.choice(["Request", "Done", "Failure", other.kind]), due.body)
    if way < 0.85:
        return bare.ask_raw(other.kind, other.body)
    header, *body = replace(due, job=bare.job, number=bare.number + random.randrange(2, 1 << 30)).to_frames()
    if way < 0.9:
        return bare.exchange([header, *body])
    if way < 0.999:
        return bare.exchange([random.choice([header[: random.randrange(31)], random.randbytes(40)]), *body])
    return bare.exchange([header, *[bytes(FRAME_BYTES)] * 100, *[b""] * 2000])


@pytest.fixture
def liar(cluster, redirect):
    """South's real halves, whose replies pass through `liar.lie(reply)` on their way out."""
    settings = read_site(cluster.site_file("south"))
    gate, source, sessions = Gate(lambda: settings, Ledger(), b"secret"), Source(), {}

    def respond(letter):
        if letter.number == 1:
            sessions[letter.job] = Session(gate, source, settings.coordinators[0].key, letter.job)
        return site.lie(sessions[letter.job].respond(letter)).to_frames()

    with FalseSite(respond) as site:
        redirect(**site.card)
        yield site


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.slow
def test_a_lying_site_cannot_crash_or_hang_the_coordinator(cluster, liar, job):
    kinds, caught = set(), 0
    liar.lie = lambda reply: kinds.add(reply.kind) or reply
    JOBS[job](cluster.connect())
    for seed, kind in zip(range(70), itertools.cycle(sorted(kinds - {"Done"}))):

        def lie(reply, seed=seed, kind=kind):
            spoil = spoil_value if seed % 11 else spoil_bytes
            return replace(reply, body=spoil(reply.body, Random(seed))) if reply.kind == kind else reply

        liar.lie = lie
        try:
            JOBS[job](cluster.connect())
        except FarflungError:
            caught += 1
    assert caught > 20


def test_a_site_that_invents_rows_without_end_is_stopped(cluster, liar):
    honest = liar.respond

    def respond(letter):
        request = decode(letter.body, REQUESTS[letter.kind])
        if isinstance(request, Offer):
            keys = np.arange(request.count)
            return letter.holding(Offers(keys=keys, bounds=keys + 1e9, active=1 << 39)).to_frames()
        if isinstance(request, Fetch):
            keys = request.keys
            invented = Candidates(keys=keys, points=np.zeros((len(keys), 3)), reaches=keys + 1e9)
            return letter.holding(Rows(candidates=invented)).to_frames()
        return honest(letter)

    def claim_a_huge_table(reply):
        if reply.kind != "Description":
            return reply
        return reply.holding(opened(reply, Describe).model_copy(update={"rows": 1 << 39}))

    liar.lie, liar.respond = claim_a_huge_table, respond
    edit(cluster.path, max_rows=5000)
    with pytest.raises(SiteFailed, match="site south: it sent more rows than `max_rows`"):
        farflung.top(cluster.connect(without=["north"]), N, K)


def test_a_site_that_always_claims_to_have_restarted_is_given_up(cluster, liar):
    liar.lie = lambda reply: reply.holding(Failure(cause="lost", text="gone\x1b[2J"))
    with pytest.raises(SiteFailed, match="site south: gone") as caught:
        farflung.top(cluster.connect())
    assert "\x1b" not in str(caught.value)


def test_a_site_that_floods_does_not_put_off_the_deadline(cluster, redirect):
    def flood(letter):
        site.flood = Envelope(letter.job, 99, "Done")

    with FalseSite(flood) as site:
        redirect(**site.card)
        edit(cluster.path, deadline=0.5)
        with pytest.raises(SiteFailed, match="site south: no answer"):
            farflung.top(cluster.connect(without=["north"]))
