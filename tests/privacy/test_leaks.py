"""Three ways in which jobs could be combined to give a row away, tried on real daemons."""

import numpy as np
import pandas as pd
import pytest

import farflung
from protocol import codec
from protocol.messages.release import SendRelease
from tests.daemons import start_cluster
from tests.privacy.sites import flagging_above

pytestmark = pytest.mark.xdist_group("leaks")

NAMES = ("north", "south", "west")


def payments(rows, seed):
    random = np.random.default_rng(seed)
    customers, items = random.integers(20, size=rows), random.gamma(9, 1, rows).round(2)
    return pd.DataFrame(
        {
            "payment_id": [f"{seed}-{row}" for row in range(rows)],
            "amount": (items * 10 + random.gamma(20, 2, rows)).round(2),
            "items": items,
            "minutes": random.lognormal(2, 0.3, rows).round(1),
            "channel": random.choice(["shop", "web", "phone"], rows, p=[0.5, 0.3, 0.2]),
            "contact": [f"customer{each}@example.org" for each in customers],
            "paid_from": [f"DE{each + 10}370400440532013000" for each in customers],
        }
    )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaks")
    for seed, name in enumerate(NAMES):
        payments(2000, seed).to_csv(folder / f"{name}.csv", index=False)
    files = [folder / f"{name}.csv" for name in NAMES]
    with start_cluster(folder / "cluster", files, allow_rows=0, timeout=120) as running:
        yield running


@pytest.fixture(scope="module")
def model(cluster):
    return farflung.fit(cluster.connect())


def only(cluster, name):
    return cluster.connect(without=set(NAMES) - {name})


def test_a_model_names_no_customer(cluster, model, tmp_path):
    model.save(tmp_path / "model.ffm")
    releases = cluster.connect().run(lambda job: job.ask_all(SendRelease()))
    for sent in ((tmp_path / "model.ffm").read_bytes(), *map(codec.encode, releases.values())):
        assert b"shop" in sent and b"example.org" not in sent and b"370400440532" not in sent


def test_the_alert_rate_holds_on_fresh_rows(model):
    """The bounds allow for the noise: `benchmarks.daemons` measures how close it comes."""
    assert 0.002 < (model.score(payments(20_000, 9)) > 1).mean() < 0.03


def test_two_fits_do_not_give_away_an_added_row(cluster, model):
    before = farflung.fit(only(cluster, "north"), detectors="kmeans").stored
    row = payments(1, 7).assign(amount=98765.43)
    row.to_csv(cluster.path.parent.with_name("north.csv"), mode="a", header=False, index=False)
    after = farflung.fit(only(cluster, "north"), detectors="kmeans")
    assert after.agreement.published["north"].waiting == 1
    assert after.stored.space == before.space
    assert codec.encode(after.stored.members[0].model) == codec.encode(before.members[0].model)


def test_halving_with_score_does_not_find_the_largest_cell(cluster):
    amounts, low, high, counts = payments(2000, 1).amount, 0.0, 8192.0, []
    for _ in range(13):
        limit = (low + high) / 2
        found = farflung.score(farflung.Model(flagging_above(limit, "amount")), only(cluster, "south"))
        counts.append(found.counts["south"].noisy)
        low, high = (limit, high) if (amounts > limit).any() else (low, limit)  # the best that it could ask
    assert high - low == 1 and low < amounts.max() <= high
    assert all(each.margin >= 8 for each in counts[:4])  # one row is lost in the noise
    assert {(each.rows, each.flagged) for each in counts[4:]} == {(0, 0)}


def test_no_fit_is_refused_and_the_promise_holds(cluster, model):
    for seed in range(4):
        farflung.fit(only(cluster, "west"), seed=seed, detectors="kmeans", ignore=["items"] * (seed % 2))
    status = cluster.connect().status()["west"]
    assert (status.epsilon, status.rows_published) == (8, 2000) and 6.9 < status.spent <= 8
