"""Makes Ctrl-C wait for a short step that must not be left half done."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial


@contextmanager
def uninterrupted() -> Iterator[None]:
    """The handlers of SIGINT and SIGTERM run after the block, if their signals came during it."""
    with ExitStack() as due, ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():  # no other thread is ever interrupted
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(handler := signal.getsignal(number)):
                    restore.callback(signal.signal, number, handler)
                    signal.signal(number, partial(_put_off, due, handler))
        yield


def _put_off(due: ExitStack, handler: Callable[..., object], *arguments: object) -> None:
    due.callback(handler, *arguments)
