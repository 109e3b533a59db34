from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import farflung
from protocol.envelope import OtherVersion
from protocol.errors import JobLost, ProtocolError


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        yield pool


def after_a_round_trip(pool, error):
    """Sends the error to another process, which raises it."""
    return pool.submit(exec, "raise error", {"error": error}).exception(timeout=100)


ERRORS = [
    farflung.FarflungError("failed"),
    farflung.InputError("the cell 12 is odd", public="a cell is odd"),
    farflung.SiteFailed("north is away", ["north"]),
    farflung.SiteRefused("north refused", ["north"]),
    JobLost("north restarted", ["north"]),
    ProtocolError("not a message"),
    OtherVersion(99),
]


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)
def test_an_error_leaves_a_process_pool_whole(pool, error):
    back = after_a_round_trip(pool, error)
    assert (type(back), str(back)) == (type(error), str(error))
    assert {name: getattr(back, name) for name in vars(error)} == vars(error)


def test_a_reached_cap_keeps_its_partial_result(pool):
    result = farflung.top(np.random.default_rng(0).normal(size=(40, 2)), n=3, k=2)
    back = after_a_round_trip(pool, farflung.CapReached(farflung.SiteRefused("no more", ["north"]), result))
    assert (type(back), str(back), back.sites) == (farflung.CapReached, "no more", ("north",))
    assert back.partial.outliers == result.outliers != []


def test_every_public_error_is_tried():
    public = [getattr(farflung, name) for name in farflung.__all__]
    errors = {kind for kind in public if isinstance(kind, type) and issubclass(kind, Exception)}
    assert errors <= {farflung.CapReached, *map(type, ERRORS)}
