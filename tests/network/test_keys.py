"""Who gets an answer, and what an eavesdropper gets."""

import stat
import tomllib

import pytest
import zmq

import farflung
from protocol import sockets
from protocol.envelope import Envelope
from protocol.errors import InputError, SiteFailed, SiteRefused
from protocol.keys import KeyPair
from protocol.messages.columns import Describe, TableOptions
from protocol.messages.status import Status
from site_node.daemon.authenticator import Authenticator
from tests.daemons import edit, reserved_port
from tests.network.peers import FalseSite, Proxy, bare_coordinator, eventually, once_before, opened
from tests.network.tables import COLUMNS, K, N, assert_exact

DESCRIBE = Describe(job="top", site=0, options=TableOptions())


def test_an_unlisted_key_is_not_accepted(cluster, command):
    entries = len(cluster.ledger("south"))
    edit(cluster.site_file("south"), coordinators=[])
    done = command("top", "--cluster", cluster.path, code=4)
    assert "site south: key not accepted" in done.stderr
    assert not done.stdout
    assert len(cluster.ledger("south")) == entries


def test_a_wrong_site_key_is_named(cluster, redirect):
    redirect(key=KeyPair.generate().public)
    with pytest.raises(SiteRefused, match="site south: wrong site key"):
        farflung.top(cluster.connect())


def test_a_port_where_nothing_listens_is_named(cluster, redirect):
    with reserved_port() as port:
        redirect(address=f"127.0.0.1:{port}")
        edit(cluster.path, timeout=1)
        with pytest.raises(SiteFailed, match=f"site south: nothing listens at 127.0.0.1:{port}"):
            farflung.top(cluster.connect(without=["north"]))


def test_a_tunnel_with_nothing_behind_it_is_not_a_wrong_key(cluster, redirect):
    with reserved_port() as port, Proxy(port) as tunnel:
        redirect(address=f"127.0.0.1:{tunnel.port}")
        edit(cluster.path, timeout=2)
        with pytest.raises(SiteFailed, match="closes each connection"):
            farflung.top(cluster.connect(without=["north"]))


@pytest.mark.parametrize(
    ("version", "header"),
    [(1, b"farflung\x01\x00" + bytes(20) + b"Status"), (3, b"farflung\x03\x00new")],
    ids=["release 0.1.0", "a later one"],
)
def test_another_protocol_version_is_named_at_both_ends(cluster, redirect, version, header):
    with bare_coordinator(cluster) as bare:
        assert f"protocol version {version}" in opened(bare.exchange([header])).text
    with FalseSite(lambda letter: [header]) as site:
        redirect(**site.card)
        with pytest.raises(SiteFailed, match="site south: other protocol version"):
            farflung.top(cluster.connect())


def test_a_revoked_key_stops_working_on_a_live_connection(cluster):
    with bare_coordinator(cluster) as bare:
        assert bare.ask(DESCRIBE).rows == 150
        edit(cluster.site_file("south"), coordinators=[])
        again = bare.exchange(Envelope(bare.job, 1).holding(DESCRIBE).to_frames())
        assert opened(again).cause == bare.ask(Status()).cause == "refused"


def test_a_key_revoked_in_mid_job_gets_no_row(cluster):
    entries = []

    def revoke():
        edit(cluster.site_file("south"), coordinators=[])
        entries.extend(cluster.ledger("south"))

    with pytest.raises(SiteRefused, match="site south: key not accepted"):
        farflung.top(once_before(cluster.connect(), "Fetch", revoke), N, K)
    assert cluster.ledger("south") == entries


def test_broken_settings_serve_no_one_until_they_are_mended(cluster):
    text = cluster.site_file("south").read_text()
    cluster.site_file("south").write_text("alow_rows = 0\n" + text)
    assert isinstance(cluster.connect().status()["south"], SiteRefused)
    assert "alow_rows: no such setting" in cluster.log("south")
    cluster.site_file("south").write_text(text)
    assert cluster.connect().status()["south"].ready


def test_a_sites_own_key_gets_its_status_and_nothing_else(cluster):
    with bare_coordinator(
        cluster, keys=KeyPair.read(cluster.site_file("south").with_name("site.key"))
    ) as bare:
        assert bare.ask(DESCRIBE).cause == "refused"
        assert bare.ask(Status()).ready


def test_one_coordinator_cannot_join_anothers_job(cluster):
    other, site = KeyPair.generate(), cluster.site_file("south")
    listed = tomllib.loads(site.read_text())["coordinators"]
    edit(site, coordinators=[*listed, {"name": "other", "key": other.public}])
    with bare_coordinator(cluster) as first, bare_coordinator(cluster, keys=other) as second:
        first.ask(DESCRIBE)
        second.job, second.number = first.job, 1
        assert second.ask(DESCRIBE).cause == "lost"
        assert first.socket.routing_id != second.socket.routing_id


def _raises(key):
    raise RuntimeError


@pytest.mark.parametrize("authenticator", ["working", "absent", "stopped", "raising"])
def test_no_key_gets_in_once_the_authenticator_has_failed(authenticator):
    keys, context = KeyPair.generate(), zmq.Context()
    try:
        guard = None
        if authenticator != "absent":
            guard = Authenticator(context, _raises if authenticator == "raising" else lambda key: True)
        site = sockets.site_socket(context, keys)
        port = site.bind_to_random_port("tcp://127.0.0.1")
        if authenticator == "stopped":
            guard.socket.close(0)
            guard = None
        stranger = sockets.coordinator_socket(context, KeyPair.generate(), keys.public, 1, 60)
        stranger.handshake_ivl = 60_000 if guard else 1000
        endpoint, events = sockets.Endpoint(stranger, f"127.0.0.1:{port}", dial=True), []
        endpoint.open()

        def handshake_ended():
            if guard and guard.socket.poll(0):
                guard.answer()
            events.extend(event for event in endpoint.events() if event.name.startswith("HANDSHAKE"))
            return events

        let_in = zmq.Event.HANDSHAKE_SUCCEEDED in eventually(handshake_ended)
        assert let_in == (authenticator == "working")
    finally:
        context.destroy(0)


def test_there_is_no_plaintext_mode(cluster):
    with zmq.Context() as context, context.socket(zmq.DEALER) as plain:
        endpoint = sockets.Endpoint(plain, f"127.0.0.1:{cluster.port('south')}", dial=True)
        endpoint.open()
        ended = eventually(lambda: [each for each in endpoint.events() if each.name.startswith("HANDSHAKE")])
        endpoint.close()
    assert zmq.Event.HANDSHAKE_SUCCEEDED not in ended


def test_a_capture_of_the_link_shows_no_plaintext(cluster, proxy, parts):
    result = farflung.top(cluster.connect(), 20, K)
    assert_exact(result, parts, n=20)
    assert any(each.id.startswith("south-patient") for each in result.outliers)
    assert len(proxy.captured[False]) > result.traffic["south"].bytes_sent > 1000
    words = [word.encode() for word in (*COLUMNS, "patient", "farflung", "Describe", "candidates")]
    values = [value.tobytes() for value in result.points.ravel()]
    for stream in proxy.captured.values():
        assert b"CURVE" in stream
        assert not [secret for secret in words + values if secret in stream]


def test_secret_keys_are_private_and_must_stay_so(cluster, tmp_path):
    for path in (cluster.path.with_name("coordinator.key"), cluster.site_file("south").with_name("site.key")):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    keys = KeyPair.generate()
    keys.save(tmp_path / "key")
    assert KeyPair.read(tmp_path / "key") == keys
    assert keys.secret.hex() not in repr(keys)
    (tmp_path / "key").chmod(0o640)
    with pytest.raises(InputError, match="chmod 600"):
        KeyPair.read(tmp_path / "key")
