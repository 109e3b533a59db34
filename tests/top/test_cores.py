"""Work that is shared among a site's cores."""

import os
import threading
import time

import pytest

from anomaly_math.runtime import cores
from anomaly_math.runtime.cores import in_pieces
from tests.interrupter import assert_survives_ctrl_c, sharing_among_cores


def test_ctrl_c_at_any_point_leaves_the_threads_fit_for_the_next_job():
    assert_survives_ctrl_c(sharing_among_cores, places=8, env=os.environ | {"NUMBA_NUM_THREADS": "2"})


def test_an_error_in_another_thread_is_raised_and_no_piece_outlives_the_call(monkeypatch):
    monkeypatch.setattr(cores, "core_count", lambda: 2)
    both, ended = threading.Barrier(2), []

    def piece(start, stop):
        both.wait(60)
        if threading.current_thread() is not caller:
            time.sleep(0.1)
            ended.append(start)
            raise MemoryError

    caller = threading.current_thread()
    with pytest.raises(MemoryError):
        in_pieces(piece, 2)
    assert len(ended) == 1
