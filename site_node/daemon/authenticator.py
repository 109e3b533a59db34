"""Answers libzmq's question at each handshake: may this key connect? (ZeroMQ RFC 27)"""

from collections.abc import Callable

import zmq

from protocol.sockets import Context, Socket
from site_node.settings import log


class Authenticator:
    """Runs in the daemon's own loop, so it cannot die and leave the daemon serving."""

    def __init__(self, context: Context, is_listed: Callable[[str], bool]) -> None:
        self.socket: Socket = context.socket(zmq.REP)
        self.socket.bind("inproc://zeromq.zap.01")
        self._is_listed = is_listed

    def answer(self) -> None:
        version, request, _domain, address, _route, mechanism, *credentials = self.socket.recv_multipart()
        key = b"".join(credentials).hex()
        try:
            allowed = mechanism == b"CURVE" and self._is_listed(key)
        except Exception:
            log.exception("could not check a key")
            allowed = False
        if not allowed:
            log.warning("turned away the key %s from %s", key, address.decode(errors="replace"))
        # The key becomes the User-Id of each message on this connection.
        self.socket.send_multipart([version, request, b"200" if allowed else b"400", b"", key.encode(), b""])
