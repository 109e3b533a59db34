"""The two ends of a link: always CURVE, with the site as server whichever end dials."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import zmq
from zmq.utils.monitor import recv_monitor_message

from protocol.envelope import FRAME_BYTES, MAX_BODY_BYTES, Envelope
from protocol.errors import ProtocolError
from protocol.hosts import Host
from protocol.keys import KeyPair
from protocol.settings import host_and_port

Context = zmq.Context[Any]
Socket = zmq.Socket[bytes]

_SITE_PING_SECONDS = 0.25  # all that a coordinator hears while a long request of its own fills the link
_SITE_SILENCE_SECONDS = 20.0
_REDIAL_SECONDS = 0.5
_TURN_SECONDS = 1.5  # for one address of a host that has several
_CURVE_OVERHEAD = 33
# Reporting a garbled frame makes libzmq take it for a full queue, so the link stalls and may abort.
_EVENTS = zmq.Event.ALL & ~zmq.Event.HANDSHAKE_FAILED_PROTOCOL
_MAX_FRAMES = 1 + MAX_BODY_BYTES // FRAME_BYTES


def site_socket(context: Context, keys: KeyPair) -> Socket:
    socket = _socket(context, zmq.ROUTER, _SITE_PING_SECONDS, _SITE_SILENCE_SECONDS)
    socket.curve_server = True
    socket.curve_secretkey = keys.secret
    # Without both of these, CURVE accepts any key whenever no authenticator runs.
    socket.zap_domain = b"farflung"
    socket.zap_enforce_domain = True
    socket.reconnect_ivl_max = 1000  # a site that dials out mostly finds no one there
    socket.router_mandatory = True  # say when a coordinator has gone
    socket.router_handover = True  # a coordinator that dials again replaces its half-dead link
    return socket


def coordinator_socket(context: Context, keys: KeyPair, site_key: str, ping: float, silence: float) -> Socket:
    socket = _socket(context, zmq.DEALER, ping, silence)
    socket.curve_secretkey = keys.secret
    socket.curve_publickey = bytes.fromhex(keys.public)
    socket.curve_serverkey = bytes.fromhex(site_key)
    socket.routing_id = b"f" + os.urandom(16)  # secret, so no other listed key can claim our replies
    return socket


def _socket(context: Context, kind: int, ping: float, silence: float) -> Socket:
    socket: Socket = context.socket(kind)
    socket.linger = 0
    socket.immediate = True  # queue nothing for a peer that is away
    socket.maxmsgsize = FRAME_BYTES + _CURVE_OVERHEAD
    socket.rcvhwm = 0  # a heartbeat that meets a full queue aborts the process (libzmq issue 3937)
    socket.heartbeat_ivl = max(1, round(1000 * ping))
    socket.heartbeat_timeout = max(1, round(1000 * silence))
    socket.connect_timeout = 3000  # while packets are dropped, TCP's own retries grow to half a minute apart
    socket.reconnect_ivl = 50
    socket.reconnect_ivl_max = 400
    return socket


def send(socket: Socket, envelope: Envelope, route: Sequence[bytes] = ()) -> bool:
    """Queue a message without waiting. False if the peer is away, or reads nothing."""
    try:
        socket.send_multipart([*route, *envelope.to_frames()], zmq.DONTWAIT)
    except zmq.ZMQError as error:
        if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
            raise
        return False
    return True


def receive_frames(socket: Socket) -> list[zmq.Frame]:
    """The rest of the waiting message. Frames past the limit are dropped, but enough stay to show it."""
    frames = [frame := socket.recv(copy=False)]
    while frame.more:
        frame = socket.recv(copy=False)
        if len(frames) < _MAX_FRAMES + 2:
            frames.append(frame)
    return frames


def open_envelope(frames: Sequence[zmq.Frame]) -> Envelope:
    if len(frames) > _MAX_FRAMES:  # MAXMSGSIZE bounds a frame, not a message
        raise ProtocolError(f"a message of more than {MAX_BODY_BYTES >> 20} MiB")
    return Envelope.from_frames([frame.bytes for frame in frames])


def has(socket: Socket, event: int) -> bool:
    """Whether a message waits (POLLIN), or a peer has shaken hands and can take one (POLLOUT)."""
    return bool(int(socket.get(zmq.EVENTS)) & event)


class Endpoint:
    """Binds or dials a socket, and follows what becomes of its connections."""

    def __init__(self, socket: Socket, address: str, *, dial: bool) -> None:
        self.socket = socket
        self.monitor: Socket = socket.get_monitor_socket(_EVENTS)
        self._name, self._port = host_and_port(address)
        self._host = Host(self._name) if dial else None
        self.dialled: tuple[str, int] | None = None
        self._dropped_at: float | None = None
        self._trying_since: float | None = None

    @property
    def problem(self) -> str | None:
        """Why there is no address to dial."""
        return self._host.problem if self._host else None

    def open(self) -> None:
        if self._host:
            self._dial(self._host.next_address())
        else:
            self.socket.ipv6 = ":" in self._name
            # Unlike `::`, `*` falls back to IPv4 on a machine without IPv6.
            self.socket.bind(_url("*" if self._name == "::" else self._name, self._port))

    def events(self) -> list[zmq.Event]:
        """What has happened since the last call. Call it often: it also keeps the socket dialling."""
        events = []
        while has(self.monitor, zmq.POLLIN):
            events.append(event := zmq.Event(recv_monitor_message(self.monitor)["event"]))
            self._dropped_at = time.monotonic() if event == zmq.Event.DISCONNECTED else None
            if event in (zmq.Event.CONNECTED, zmq.Event.DISCONNECTED):
                self._trying_since = self._dropped_at
        if self.dialled and _has_passed(_REDIAL_SECONDS, self._dropped_at):
            # libzmq gives up for good after a refused key, an oversize frame or a garbled byte.
            self._dial(self.dialled[0])
        elif self._host and (not self.dialled or _has_passed(_TURN_SECONDS, self._trying_since)):
            self._trying_since = time.monotonic()
            if ((address := self._host.next_address()), self._port) != self.dialled:
                self._dial(address)
        return events

    def _dial(self, address: str | None) -> None:
        if self.dialled:
            with suppress(zmq.ZMQError):
                self.socket.disconnect(_url(*self.dialled))
        self.dialled, self._dropped_at, self._trying_since = None, None, time.monotonic()
        if address:
            self.socket.ipv6 = ":" in address  # not for IPv4 too, which meets libzmq issue 4313
            self.socket.connect(_url(address, self._port))
            self.dialled = address, self._port

    def close(self, linger: float = 0) -> None:
        self.socket.disable_monitor()
        self.monitor.close(0)
        self.socket.close(round(1000 * linger))


def _url(host: str, port: int) -> str:
    return f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"


def _has_passed(seconds: float, since: float | None) -> bool:
    return since is not None and time.monotonic() - since > seconds
