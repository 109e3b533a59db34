"""One job's link to one site: one request at a time, sent again whenever the connection is new."""

import socket
import time
from dataclasses import replace

import zmq

from coordinator.network.settings import ClusterSettings
from protocol import sockets
from protocol.envelope import Envelope, OtherVersion
from protocol.errors import FarflungError, ProtocolError, SiteFailed, SiteRefused
from protocol.keys import KeyPair, SiteCard
from protocol.messages.status import Close
from protocol.settings import host_and_port

_MAX_CONNECTIONS = 20  # for one request; a link that drops more often will never carry it
_WRONG_KEY_AFTER = 3  # handshakes in a row that the other end broke off
_CLOSE_SECONDS = 0.5


class Link:
    def __init__(
        self, context: sockets.Context, site: SiteCard, keys: KeyPair, settings: ClusterSettings, job: bytes
    ) -> None:
        self.site = site
        self.request = Envelope(job)
        self.reply: Envelope | None = None
        self._settings = settings
        self._address = site.address or site.listen or ""
        self._socket = sockets.coordinator_socket(context, keys, site.key, settings.ping, settings.silence)
        self.endpoint = sockets.Endpoint(self._socket, self._address, dial=site.listen is None)
        self._asked_at = time.monotonic()
        self._down_since: float | None = None
        self._unsent = False
        self._ever_up = False
        self._shaken = False  # whether the latest connection got through its handshake
        self._connections = 0
        self._broken_handshakes = 0
        self._accepted = False  # whether something holds a TCP connection open

    def open(self) -> None:
        """Jobs take turns at the port of a site that dials out."""
        give_up = time.monotonic() + self._settings.grace
        while True:
            try:
                return self.endpoint.open()
            except zmq.ZMQError as error:
                in_use = error.errno == zmq.EADDRINUSE
                if not in_use or time.monotonic() > give_up:
                    reason = "another job or program holds that port" if in_use else error.strerror
                    raise self._failed(f"cannot open {self._address}: {reason}") from None
            time.sleep(0.05)

    def ask(self, letter: Envelope) -> None:
        self.request = replace(letter, job=self.request.job, number=self.request.number + 1)
        self.reply = None
        self._asked_at = time.monotonic()
        self._connections = 0
        self._unsent = True

    def advance(self, *, waiting: bool) -> None:
        """Do what can be done without blocking. Raises once the site must be given up."""
        for event in self.endpoint.events():
            self._note(event)
        self._receive()
        waiting = waiting and self.reply is None
        if self._ever_up and sockets.has(self._socket, zmq.POLLOUT):
            self._down_since = None
            if waiting and self._unsent:
                self._unsent = not sockets.send(self._socket, self.request)
        elif self._down_since is None:
            self._down_since = time.monotonic()
        if self._down_for() > self._settings.grace:
            raise self.why_down()
        if waiting and self._connections > _MAX_CONNECTIONS:
            raise self._failed(f"the link dropped {_MAX_CONNECTIONS} times during one request")
        if waiting and time.monotonic() - self._asked_at > self._settings.deadline:
            raise self._failed(
                f"no answer to {self.request.kind} in {self._settings.deadline:g} s. "
                "If it needs longer, raise `deadline` in cluster.toml"
            )

    @property
    def lost(self) -> bool:
        """Down for longer than a connection takes to open."""
        return self._down_for() > self._settings.silence

    def _down_for(self) -> float:
        return 0 if self._down_since is None else time.monotonic() - self._down_since

    def why_down(self) -> FarflungError:
        if self.site.listen:
            if self._broken_handshakes >= _WRONG_KEY_AFTER and not self._ever_up:
                return self._wrong_key()
            return self._failed(f"it has not dialled in to {self._address}. Is its daemon running?")
        if self.endpoint.problem or not self.endpoint.dialled:
            host, _ = host_and_port(self._address)
            problem = self.endpoint.problem or f"the name server has not answered for {host}"
            return self._failed(f"{problem}. Check its address in cluster.toml")
        if self._broken_handshakes:
            return self._failed(f"{self._address} closes each connection. Is the daemon behind it running?")
        if self._accepted:
            return self._failed(f"no answer from {self._address}: the site is frozen, or the link is cut")
        return self._failed(
            f"nothing listens at {self._address}, or it is out of reach. Is its daemon running?"
        )

    def close(self) -> None:
        told = self.request.number and sockets.send(self._socket, self.request.holding(Close()))
        self.endpoint.close(linger=_CLOSE_SECONDS if told else 0)

    def _note(self, event: zmq.Event) -> None:
        if event == zmq.Event.HANDSHAKE_SUCCEEDED:
            self._ever_up = self._shaken = self._unsent = True
            self._connections += 1
            self._broken_handshakes = 0
        elif event == zmq.Event.CONNECTED:
            self._accepted = True
        elif event == zmq.Event.DISCONNECTED:
            if not self._shaken:
                self._note_broken_handshake()
            self._accepted = self._shaken = False
            self._unsent |= self.site.listen is not None  # the request may have taken a half-dead link
        elif event == zmq.Event.CLOSED:
            self._broken_handshakes = 0
        elif event == zmq.Event.HANDSHAKE_FAILED_AUTH:
            raise self._refused("key not accepted. Ask its operator to list your card in site.toml")

    def _note_broken_handshake(self) -> None:
        self._broken_handshakes += 1
        suspect = not self._ever_up and self._broken_handshakes % _WRONG_KEY_AFTER == 0
        if (
            suspect
            and self.endpoint.dialled
            and _greets(self.endpoint.dialled, min(self._settings.silence, 2))
        ):
            raise self._wrong_key()

    def _receive(self) -> None:
        if not sockets.has(self._socket, zmq.POLLIN):
            return
        try:
            reply = sockets.open_envelope(sockets.receive_frames(self._socket))
        except OtherVersion as error:
            raise self._failed(
                f"other protocol version: it {error}. Install one release at both ends"
            ) from None
        except ProtocolError as error:
            raise self._failed(f"it sent {error}") from None
        if self.reply is None and (reply.job, reply.number) == (self.request.job, self.request.number):
            self.reply = reply

    def _wrong_key(self) -> SiteRefused:
        return self._refused(
            f"wrong site key: the peer at {self._address} does not hold the key in cluster.toml. "
            "Check the address, or ask the operator for a new card"
        )

    def _failed(self, text: str) -> SiteFailed:
        return SiteFailed(f"site {self.site.name}: {text}", [self.site.name])

    def _refused(self, text: str) -> SiteRefused:
        return SiteRefused(f"site {self.site.name}: {text}", [self.site.name])


def _greets(address: tuple[str, int], timeout: float) -> bool:
    """Whether ZeroMQ is there. To libzmq, a wrong key looks like a tunnel with nothing behind it."""
    try:
        with socket.create_connection(address, timeout) as connection:
            return connection.recv(1) == b"\xff"
    except OSError:
        return False
