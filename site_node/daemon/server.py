"""The daemon's loop. It owns the socket and never computes, so it answers `status` during any job."""

import os
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from queue import SimpleQueue

import zmq

from protocol import sockets
from protocol.envelope import Envelope
from protocol.errors import InputError, ProtocolError
from protocol.keys import KeyPair
from protocol.messages.status import Close, Probe, Status
from site_node.daemon.authenticator import Authenticator
from site_node.daemon.health import Health
from site_node.daemon.jobs import Jobs, OpenJob, failure
from site_node.daemon.session import Session
from site_node.daemon.source import Source
from site_node.privacy.gate import Gate
from site_node.privacy.ledger import DiskLedger
from site_node.settings import LiveSettings, log

_PROBE = Envelope().holding(Probe())
_TICK_MS = 100
_MAX_THREADS = 1000  # max_jobs is the real limit: threads start only when none is idle


class Daemon:
    def __init__(self, path: Path) -> None:
        self._settings = LiveSettings(path)
        self._keys = KeyPair.read(self._settings().key_file)
        self._ledger = DiskLedger(self._settings().ledger)
        self._gate = Gate(self._settings, self._ledger, self._keys.secret)
        self._source = Source()
        self._jobs = Jobs(partial(Session, self._gate, self._source), lambda job: self._send(job, _PROBE))
        self._workers = ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="job")
        self._finished: SimpleQueue[tuple[OpenJob, Envelope]] = SimpleQueue()
        self._bell, self._ringer = socket.socketpair()  # wakes the loop from another thread
        self._context = zmq.Context()
        self._authenticator = Authenticator(self._context, self._is_listed)
        self._socket = sockets.site_socket(self._context, self._keys)

    def serve(self, stopped: Callable[[], bool]) -> None:
        """Serve until `stopped()`. Work in progress is abandoned, so the caller should then exit."""
        try:
            endpoint = self._open()
            # After opening, so that a restarted site with a large table is not taken for dead.
            self._health = Health(
                self._source, self._ledger, self._gate.hashes, self._workers, self._settings()
            )
            poller = zmq.Poller()
            for each in (self._socket, self._authenticator.socket, self._bell):
                poller.register(each, zmq.POLLIN)
            said = None
            while not stopped():
                self._turn(dict(poller.poll(_TICK_MS)))
                endpoint.events()
                if (problem := endpoint.problem) and problem != said:
                    log.warning("%s. Check `dial` in site.toml. Still trying", problem)
                said = problem
                self._health.raise_if_start_failed()
            log.info("stopping")
        finally:
            self._context.destroy(linger=0)

    def _open(self) -> sockets.Endpoint:
        settings = self._settings()
        address = settings.listen or settings.dial or ""
        endpoint = sockets.Endpoint(self._socket, address, dial=settings.listen is None)
        try:
            endpoint.open()
        except zmq.ZMQError as error:
            reason = os.strerror(error.errno or 0)
            raise InputError(
                f"cannot open {address}: {reason}. Choose another address in site.toml"
            ) from None
        log.info("%s %s", "listening at" if settings.listen else "dialling", address)
        return endpoint

    def _turn(self, ready: dict[object, int]) -> None:
        if self._authenticator.socket in ready:
            self._authenticator.answer()
        if self._socket in ready:
            self._receive()
        if self._bell.fileno() in ready:
            self._bell.recv(4096)
        while not self._finished.empty():
            job, reply = self._finished.get()
            self._jobs.finish(job, reply)
            self._send(job, reply)
        self._jobs.sweep(time.monotonic(), self._settings().job_expiry)

    def _receive(self) -> None:
        route, *frames = sockets.receive_frames(self._socket)
        try:
            letter = sockets.open_envelope(frames)
        except ProtocolError as error:
            log.warning("dropped a message: %s", error)
            reply: Envelope | None = failure(Envelope(), "protocol", str(error))
        else:
            reply = self._dispatch(str(frames[0].get("User-Id")), route.bytes, letter)
        if reply:
            sockets.send(self._socket, reply, [route.bytes])

    def _dispatch(self, key: str, route: bytes, letter: Envelope) -> Envelope | None:
        if letter.kind == Status.__name__ and self._is_listed(key):
            return letter.holding(self._health.status(self._settings(), len(self._jobs)))
        if letter.kind == Close.__name__:
            self._jobs.close(key, letter.job)
            return None
        # Asked again for each message, since revoking a key does not cut its connection.
        if not self._is_coordinator(key):
            log.warning("turned away a request under the key %s", key)
            return _not_accepted(letter)
        outcome = self._jobs.accept(key, route, letter, time.monotonic(), self._settings().max_jobs)
        if isinstance(outcome, OpenJob):
            self._workers.submit(self._work, outcome, letter)
            return None
        return outcome

    def _work(self, job: OpenJob, letter: Envelope) -> None:
        self._finished.put((job, job.session.respond(letter)))
        self._ringer.send(b"!")

    def _send(self, job: OpenJob, envelope: Envelope) -> bool:
        """Whether the job still has a link, under a key that is still listed."""
        listed = self._is_coordinator(job.key)
        return (
            sockets.send(self._socket, envelope if listed else _not_accepted(envelope), [job.route])
            and listed
        )

    def _is_coordinator(self, key: str) -> bool:
        return self._settings().coordinator_named_by(key) is not None

    def _is_listed(self, key: str) -> bool:
        """The site's own key may ask for its status, which is how a health check works."""
        return key == self._keys.public or self._is_coordinator(key)


def _not_accepted(letter: Envelope) -> Envelope:
    return failure(letter, "refused", "key not accepted. Ask its operator to list your card in site.toml")
