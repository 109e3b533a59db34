"""Regions, buckets, and state that Spark has to rebuild."""

import numpy as np
import pytest

import farflung
from farflung.backends.spark import regions, site_tasks
from tests import oracle
from tests.spark_support import MASTER, on_spark, spark_session

pytestmark = on_spark
PARTS = np.split(np.random.default_rng(0).random((900, 5)), [500])


@pytest.fixture(autouse=True)
def session():
    return spark_session()


def forget_everything(session):
    for rdd in session.sparkContext._jsc.getPersistentRDDs().values():
        rdd.unpersist(True)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["solving-set", "published"])
def test_tasks_that_run_again_give_the_same_answer(session, monkeypatch, method):
    monkeypatch.setattr(site_tasks, "_LONGEST_CHAIN", 2)
    result = farflung.top(
        PARTS, 5, 9, method=method, scale="none", spark=MASTER, progress=lambda _: forget_everything(session)
    )
    oracle.assert_same_top(result, oracle.ranking(PARTS, 9), 5)
    assert result.rounds >= 2


@pytest.mark.slow
def test_a_file_that_changes_under_a_job_is_an_error(session, tmp_path):
    np.savetxt(path := tmp_path / "t.csv", PARTS[0], delimiter=",")

    def change(line):
        if line.startswith("searching"):
            np.savetxt(path, PARTS[0][::-1], delimiter=",")
            forget_everything(session)

    with pytest.raises(farflung.SiteFailed, match=r"^Spark failed: .*t\.csv changed during the job"):
        farflung.top(path, spark=MASTER, progress=change)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [np.ones((300, 2)), np.arange(7.0)[:, None] * 1e200])
def test_many_regions_of_like_or_few_rows(monkeypatch, rows):
    monkeypatch.setattr(regions, "REGION_CELLS", rows.size // 2 + 1)
    result = farflung.top(rows, 3, 2, scale="none", spark=MASTER)
    oracle.assert_same_top(result, oracle.ranking([rows], 2), 3, exact_ties=len(rows) > 7)
    assert len(result.traffic) > 5


@pytest.mark.parametrize("rows", [np.ones((8000, 3)), np.random.default_rng(0).standard_cauchy((8000, 3))])
def test_regions_are_even(rows):
    block = regions.KeyedPoints(np.arange(len(rows)), rows)
    divided = dict(regions._divided(regions._cuts(block, range(5)), block))
    assert [len(divided[region].keys) for region in range(5)] == [1600] * 5


@pytest.mark.slow
@pytest.mark.parametrize("buckets, rows", [(1, 50), (3, 50), (9, 4)])
def test_any_count_of_buckets(buckets, rows):
    parts = [part[:rows] for part in PARTS]
    result = farflung.top(parts, 200, 6, method="nested-loop", buckets=buckets, scale="none", spark=MASTER)
    oracle.assert_same_top(result, oracle.ranking(parts, 6), 2 * rows)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"method": "nested-loop", "buckets": 0, "spark": MASTER}, "buckets must be"),
        ({"buckets": 2, "spark": MASTER}, "serves only"),
        ({"method": "nested-loop", "buckets": 2}, "serves only"),
        ({"spark": "local[1]"}, "already runs here"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(farflung.InputError, match=message):
        farflung.top(PARTS, **arguments)
