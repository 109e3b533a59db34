"""Run as a program: presses Ctrl-C once at each point of a request in turn, and prints what it saw."""

import faulthandler
import gc
import itertools
import json
import signal
import sys

import psutil

import farflung
from protocol.messages.status import Status

HUNG_SECONDS = 60
FINALISERS = ("__del__", "_remove", "<genexpr>")  # Python itself discards what is raised in a clean-up


class Press:
    """Sends SIGINT at one of the places where Python looks for signals: into a call, or out of C."""

    def __init__(self, place):
        self.left = place

    def __call__(self, frame, event, _):
        if event in ("call", "c_return") and not in_finaliser(frame):
            self.left -= 1
            if self.left == -1:
                signal.raise_signal(signal.SIGINT)


def in_finaliser(frame):
    return frame is not None and (frame.f_code.co_name in FINALISERS or in_finaliser(frame.f_back))


def use(sites):
    with sites.job() as job:
        job.ask(dict.fromkeys(job.names, Status()))


def main(cluster):
    handler, sites = signal.default_int_handler, farflung.connect(cluster, without="north")
    signal.signal(signal.SIGINT, handler)
    use(sites)
    gc.collect()
    gc.freeze()
    descriptors, raised = psutil.Process().num_fds(), 0
    for place in itertools.count():
        faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True)
        press = Press(place)
        try:
            sys.setprofile(press)
            use(sites)
            sys.setprofile(None)
        except KeyboardInterrupt:
            sys.setprofile(None)
            raised += 1
        gc.collect()
        if press.left >= 0:
            break
    leaked = psutil.Process().num_fds() - descriptors
    restored = signal.getsignal(signal.SIGINT) is handler
    print(json.dumps({"pressed": place, "raised": raised, "leaked": leaked, "restored": restored}))


if __name__ == "__main__":
    main(sys.argv[1])
