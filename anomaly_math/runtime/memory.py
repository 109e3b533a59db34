"""How much more memory this process can take."""

from contextlib import suppress
from pathlib import Path

import psutil

_CONTAINER = Path("/sys/fs/cgroup")


def available_bytes() -> int:
    """The least of what the machine has free, and what a container's limit or `ulimit` leaves."""
    process = psutil.Process()
    room = [psutil.virtual_memory().available + psutil.swap_memory().free]
    if psutil.LINUX:
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                room.append(limit - taken)
        with suppress(OSError, ValueError):  # no such file, or "max"
            room.append(int((_CONTAINER / "memory.max").read_text()) - used.rss)
    return max(int(min(room)), 0)
