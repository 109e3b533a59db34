"""Spreads a kernel's work over a site's cores.

It uses bare locks and a SimpleQueue. Ctrl-C can leave a ThreadPoolExecutor locked, and every later job hung.
"""

import os
from collections import deque
from collections.abc import Callable
from functools import cache, partial
from queue import SimpleQueue
from threading import Lock, Thread, local
from typing import Any

import numba

_PIECES_PER_CORE = 8  # rows differ in cost, so several pieces a core even out the load
_thread = local()


def core_count() -> int:
    """The cores that this process may use: all of them, or NUMBA_NUM_THREADS."""
    return int(numba.config.NUMBA_NUM_THREADS)


def in_pieces(function: Callable[..., Any], count: int, *arguments: Any, smallest: int = 1) -> list[Any]:
    """Call `function(start, stop, *arguments)` over `range(count)` on all cores. Results come in order."""
    pieces = min(count // smallest, core_count() * _PIECES_PER_CORE)
    # Within a piece the helpers are busy, and tasks queued for them would hold on to their arrays.
    if pieces < 2 or core_count() == 1 or getattr(_thread, "in_piece", False):
        return [function(0, count, *arguments)]
    edges = [count * piece // pieces for piece in range(pieces + 1)]
    results: list[Any] = [None] * pieces
    waiting, errors = iter(range(pieces)), []

    def work() -> None:
        try:
            _thread.in_piece = True
            for piece in waiting:
                results[piece] = function(edges[piece], edges[piece + 1], *arguments)
        finally:
            _thread.in_piece = False
            deque(waiting, maxlen=0)  # after an error or Ctrl-C, no further piece starts

    def help_out(busy: Lock) -> None:
        with busy:
            try:
                work()
            except Exception as error:
                errors.append(error)

    locks = [Lock() for _ in range(min(core_count(), pieces) - 1)]
    try:
        for busy in locks:
            _tasks().put(partial(help_out, busy))
        work()  # this thread works too, so a short job does not wait for a sleeping thread to wake
    finally:
        for busy in locks:
            with busy:  # a helper that has not started yet will find nothing to do
                pass
    if errors:
        raise errors[0]
    return results


@cache
def _tasks() -> SimpleQueue[Callable[[], None]]:
    tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        while True:
            tasks.get()()

    for _ in range(core_count() - 1):
        Thread(target=serve, name="kernel", daemon=True).start()
    return tasks


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_tasks.cache_clear)  # a forked child has none of the threads
