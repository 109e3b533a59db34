"""Peers that misbehave on purpose: a bad link, a bare coordinator and a lying site."""

import os
import selectors
import socket
import threading
import time
from contextlib import contextmanager, suppress

import zmq

from coordinator.sites import Sites
from protocol import sockets
from protocol.codec import decode
from protocol.envelope import Envelope
from protocol.keys import KeyPair
from protocol.messages.status import Close, Failure
from site_node.daemon.authenticator import Authenticator

PATIENCE = 60


def eventually(condition):
    give_up = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return found


class Background:
    """Calls `turn` on a thread until the block ends."""

    def __enter__(self):
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def _run(self):
        while not self._stop.is_set():
            self.turn()
        self.close()


class Proxy(Background):
    """A TCP relay on loopback. `tamper(data, to_site)` returns the bytes to pass on, or None to cut."""

    def __init__(self, target):
        self.tamper = lambda data, to_site: data
        self.bytes_per_second = None
        self.captured = {True: bytearray(), False: bytearray()}
        self.connections = 0
        self._target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)

    def turn(self):
        for key, _ in self._selector.select(0.02):
            if key.fileobj is self._listener:
                self._accept()
            elif key.fileobj.fileno() >= 0:
                self._relay(key.fileobj, *key.data)

    def close(self):
        for key in list(self._selector.get_map().values()):
            key.fileobj.close()
        self._selector.close()

    def _accept(self):
        near, _ = self._listener.accept()
        far = socket.socket()
        if far.connect_ex(("127.0.0.1", self._target)):
            near.close()
            far.close()
            return
        self.connections += 1
        for one, other in ((near, far), (far, near)):
            one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._selector.register(one, selectors.EVENT_READ, (other, one is near))

    def _relay(self, source, sink, to_site):
        with suppress(OSError):
            data = source.recv(1 << 14)
            self.captured[to_site] += data
            if data and (passed := self.tamper(data, to_site)) is not None:
                if self.bytes_per_second:
                    time.sleep(len(passed) / self.bytes_per_second)
                return sink.sendall(passed)
        for end in (source, sink):
            self._selector.unregister(end)
            end.close()
        return None


class BareCoordinator:
    """Sends whatever it is told to, over a real link."""

    def __init__(self, link):
        self.socket = link
        self.job, self.number = os.urandom(16), 0

    def new_job(self):
        self.socket.send_multipart(Envelope(self.job).holding(Close()).to_frames())
        self.job, self.number = os.urandom(16), 0

    def exchange(self, frames):
        self.socket.send_multipart(frames)
        return self.receive()

    def receive(self):
        while (reply := Envelope.from_frames(self.socket.recv_multipart())).kind == "Probe":
            pass
        return reply

    def ask_raw(self, kind, body):
        self.number += 1
        return self.exchange(Envelope(self.job, self.number, kind, body).to_frames())

    def ask(self, request):
        letter = Envelope().holding(request)
        return opened(self.ask_raw(letter.kind, letter.body), request)


def opened(reply, request=None):
    return decode(reply.body, Failure if reply.kind == "Failure" else request.reply_type)


@contextmanager
def dialled(port, site_key, keys):
    with zmq.Context() as context, sockets.coordinator_socket(context, keys, site_key, 1, PATIENCE) as link:
        link.rcvtimeo = link.sndtimeo = PATIENCE * 1000
        link.connect(f"tcp://127.0.0.1:{port}")
        yield link


@contextmanager
def bare_coordinator(cluster, name="south", keys=None):
    keys = keys or KeyPair.read(cluster.path.with_name("coordinator.key"))
    with dialled(cluster.port(name), cluster.cards[name]["key"], keys) as link:
        bare = BareCoordinator(link)
        yield bare
        with suppress(zmq.Again):
            link.sndtimeo, link.linger = 0, 1000
            bare.new_job()


class FalseSite(Background):
    """Holds a real key. `respond(envelope)` returns the frames to send back, or None for silence."""

    def __init__(self, respond):
        self.respond = respond
        self.flood = None  # an envelope to send without end
        self._route = b""
        self._context = zmq.Context()
        keys = KeyPair.generate()
        self._authenticator = Authenticator(self._context, lambda key: True)
        self._socket = sockets.site_socket(self._context, keys)
        self.port = self._socket.bind_to_random_port("tcp://127.0.0.1")
        self.card = {"key": keys.public, "address": f"127.0.0.1:{self.port}"}

    def turn(self):
        readable = zmq.select([self._socket, self._authenticator.socket], [], [], 0.02)[0]
        if self._authenticator.socket in readable:
            self._authenticator.answer()
        if self._socket in readable:
            self._route, *frames = self._socket.recv_multipart()
            letter = Envelope.from_frames(frames)
            if letter.kind != "Close" and (reply := self.respond(letter)):
                with suppress(zmq.ZMQError):
                    self._socket.send_multipart([self._route, *reply])
        for _ in range(2000 if self.flood else 0):
            sockets.send(self._socket, self.flood, [self._route])

    def close(self):
        self._context.destroy(0)


class Watched(Sites):
    """Real sites, with `before(requests)` called ahead of each exchange."""

    def __init__(self, sites, before):
        self._sites, self._before, self.names = sites, before, sites.names

    @contextmanager
    def job(self):
        with self._sites.job() as job:
            ask = job.ask

            def watched_ask(requests):
                self._before(requests)
                return ask(requests)

            job.ask = watched_ask
            yield job


def once_before(sites, kind, action):
    """Sites that call `action` before south is first sent a request of this kind."""
    waiting = [action]

    def before(requests):
        if waiting and type(requests.get("south")).__name__ == kind:
            waiting.pop()()

    return Watched(sites, before)
