"""Finds a host's addresses. libzmq would look on its one I/O thread, where a slow name stalls every link."""

import ipaddress
import socket
import threading
import time
from contextlib import suppress

_LOOK_AGAIN_SECONDS = 1.0


class Host:
    """Never blocks. `problem` says why the last look-up gave no address."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._addresses: list[str] = []
        self._turn = 0
        self._looked_at = float("-inf")
        self.problem: str | None = None
        with suppress(ValueError):
            self._addresses = [str(ipaddress.ip_address(name))]
            self._looked_at = float("inf")

    def next_address(self) -> str | None:
        """Each address in turn. The name is looked up again meanwhile, since a host may move."""
        if time.monotonic() - self._looked_at > _LOOK_AGAIN_SECONDS:
            self._looked_at = float("inf")
            threading.Thread(target=self._look_up, name="look-up", daemon=True).start()
        if not (addresses := self._addresses):
            return None
        self._turn += 1
        return addresses[(self._turn - 1) % len(addresses)]

    def _look_up(self) -> None:
        try:
            found = socket.getaddrinfo(self._name, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            if getattr(error, "errno", None) == socket.EAI_AGAIN:
                self.problem = (
                    None if self._addresses else f"the name server gives no answer for {self._name}"
                )
            else:
                self._addresses, self.problem = [], f"no host is named {self._name}"
        else:
            # IPv4 first: more daemons listen on it, and IPv6 is more often routed to nowhere.
            addresses = {str(each[4][0]) for each in found}
            self._addresses, self.problem = sorted(addresses, key=lambda each: (":" in each, each)), None
        self._looked_at = time.monotonic()
