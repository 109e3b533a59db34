"""Presses Ctrl-C once at each point of some work in turn, in a process of its own."""

import faulthandler
import gc
import itertools
import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil

import farflung
from anomaly_math.runtime.cores import in_pieces
from protocol.messages.status import Status

HUNG_SECONDS = 60
FINALISERS = ("__del__", "_remove", "<genexpr>")  # Python itself discards what is raised in a clean-up


def assert_survives_ctrl_c(work, *arguments, places, **options):
    """`work` is a function of this module that passes at least so many places."""
    words = [sys.executable, "-m", __name__, work.__name__, *arguments]
    done = subprocess.run(words, stdout=subprocess.PIPE, check=True, cwd=Path(__file__).parents[1], **options)
    seen = json.loads(done.stdout)
    assert seen["raised"] == seen["pressed"] >= places
    assert seen["leaked"] == 0
    assert seen["restored"]


def asking_south(cluster):
    sites = farflung.connect(cluster, without="north")

    def work():
        with sites.job() as job:
            job.ask_all(Status())

    return work


def sharing_among_cores():
    def work():
        assert in_pieces(max, 4) == [1, 2, 3, 4]

    return work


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


def main(work):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    work()
    gc.collect()
    gc.freeze()
    descriptors, raised = psutil.Process().num_fds(), 0
    for place in itertools.count():
        faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True)
        press = Press(place)
        try:
            sys.setprofile(press)
            work()
            sys.setprofile(None)
        except KeyboardInterrupt:
            sys.setprofile(None)
            raised += 1
        gc.collect()
        if press.left >= 0:
            break
    leaked = psutil.Process().num_fds() - descriptors
    restored = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    print(json.dumps({"pressed": place, "raised": raised, "leaked": leaked, "restored": restored}))


if __name__ == "__main__":
    main(globals()[sys.argv[1]](*sys.argv[2:]))
