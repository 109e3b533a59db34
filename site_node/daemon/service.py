"""The daemon as a process: its log, its signals and its exit."""

import gc
import logging
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import NoReturn

from protocol.errors import FarflungError
from site_node.settings import log, read_site, site_file


def run_service(path: Path, *, quiet: bool = False, until_input_ends: bool = False) -> NoReturn:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    if until_input_ends:
        threading.Thread(target=_wait_for_end_of_input, args=(stop,), daemon=True).start()
    path = site_file(path)
    _log_to_standard_error(read_site(path).name)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    os.umask(0o077)  # worklists hold rows

    from site_node.daemon.server import Daemon  # slow, so only once a signal means a clean stop

    gc.set_threshold(50_000)  # a short command collects less often, but here garbage may hold a table
    code = 0
    try:
        Daemon(path).serve(stop.is_set)
    except FarflungError as error:
        log.error("%s", error)
        code = error.exit_code
    except Exception:
        log.exception("failed")
        code = 1
    logging.shutdown()
    # A kernel cannot be interrupted, and an ordinary exit would wait for it. The ledger is already on disk.
    os._exit(code)


def _wait_for_end_of_input(stop: threading.Event) -> None:
    while os.read(sys.stdin.fileno(), 4096):
        pass
    stop.set()


def _log_to_standard_error(name: str) -> None:
    layout = "%(asctime)s %(levelname)s %(site)s: %(message)s"
    formatter = logging.Formatter(layout, "%Y-%m-%dT%H:%M:%SZ", defaults={"site": name})
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    log.addHandler(handler)
