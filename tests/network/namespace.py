"""A network and a set of mounts of the test's own, with a name server on its loopback.

Run as a program, this file is that server. It reads what to answer from a JSON file, at each question.
"""

import ipaddress
import json
import os
import socketserver
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

_VERSIONS = {1: 4, 28: 6}  # by the type of a DNS record
_AS_ROOT = [] if os.geteuid() == 0 else ["--user"]


class Namespace:
    def __init__(self, holder, names, stack):
        self._enter = ["nsenter", f"--target={holder.pid}", "--net", "--mount", f"--wd={os.getcwd()}"]
        self._enter += [*_AS_ROOT, "--preserve-credentials"]
        self._names, self._stack = names, stack

    def name(self, name, *addresses, delay=0):
        draft = self._names.with_suffix(".draft")
        draft.write_text(json.dumps(json.loads(self._names.read_text()) | {name: [addresses, delay]}))
        draft.replace(self._names)

    def drop_packets(self):
        """Packets for 10.77.0.0/24 vanish without an answer, until a device is given their address."""
        self.run("ip", "link", "add", "void", "arp", "off", "up", "type", "veth", "peer", "name", "beyond")
        self.run("ip", "link", "set", "beyond", "up")
        self.run("ip", "address", "add", "10.77.0.2/24", "dev", "void")

    def run(self, *command, code=0):
        done = subprocess.run([*self._enter, *map(str, command)], capture_output=True, text=True, timeout=200)
        assert done.returncode == code and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done

    def farflung(self, *arguments, code=0):
        return self.run(sys.executable, "-m", "farflung", *arguments, code=code)

    def start(self, *arguments, **options):
        """Runs `farflung` until the namespace goes."""
        command = [*self._enter, sys.executable, "-m", "farflung", *map(str, arguments)]
        process = self._stack.enter_context(subprocess.Popen(command, text=True, **options))
        self._stack.callback(process.kill)
        return process


@contextmanager
def namespace(folder):
    import pytest

    names = folder / "names.json"
    names.write_text("{}")
    (folder / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:30 attempts:1\n")
    (folder / "nsswitch.conf").write_text("passwd: files\nhosts: dns\n")
    script = 'ip link set lo up && mount --bind "$1" /etc/resolv.conf && mount --bind "$2" /etc/nsswitch.conf'
    words = [folder / "resolv.conf", folder / "nsswitch.conf", sys.executable, "-P", __file__, names]
    unshare = ["env", "unshare", "--net", "--mount", *(["--map-root-user"] if _AS_ROOT else [])]
    command = [*unshare, "sh", "-c", f'{script} && shift 2 && exec "$@"', "sh", *words]
    with ExitStack() as stack:
        holder = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(holder.kill)
        if not holder.stdout.readline():
            needed = os.environ.get("FARFLUNG_REQUIRE_ALL") == "1"
            (pytest.fail if needed else pytest.skip)("needs Linux namespaces and iproute2")
        yield Namespace(holder, names, stack)


class _Question(socketserver.BaseRequestHandler):
    def handle(self):
        query, server = self.request
        labels, end = [], 12
        while length := query[end]:
            labels.append(query[end + 1 : end + 1 + length].decode())
            end += 1 + length
        kind = int.from_bytes(query[end + 1 : end + 3])
        addresses, delay = json.loads(Path(sys.argv[1]).read_text()).get(".".join(labels), [[], 0])
        fitting = [
            each for each in map(ipaddress.ip_address, addresses) if each.version == _VERSIONS.get(kind)
        ]
        header = struct.pack(">5H", 0x8180 if addresses else 0x8183, 1, len(fitting), 0, 0)
        records = [
            struct.pack(">3HIH", 0xC00C, kind, 1, 0, len(each.packed)) + each.packed for each in fitting
        ]
        time.sleep(delay)
        server.sendto(b"".join([query[:2], header, query[12 : end + 5], *records]), self.client_address)


if __name__ == "__main__":
    with socketserver.ThreadingUDPServer(("127.0.0.1", 53), _Question) as name_server:
        print("ready", flush=True)
        name_server.serve_forever()
