"""Reads every byte that the sites send in a fit, as a curious coordinator would."""

from contextlib import contextmanager

import msgpack
import numpy as np
import pandas as pd
import pytest

import farflung
from farflung.backends.embedded import EmbeddedSites
from protocol import codec
from protocol.messages.columns import TableOptions
from site_node.privacy.taming import tame
from site_node.tables.read import read_table

MIN_GROUP = 10


class Recorded(EmbeddedSites):
    """Embedded sites whose replies are kept, in the bytes that a daemon would send."""

    @contextmanager
    def job(self):
        self.sent = {name: {} for name in self.names}
        with super().job() as job:
            ask_one = job.ask_one

            def recording(name, request):
                reply = ask_one(name, request)
                assert all(count <= 0 or count >= MIN_GROUP for count in reply.disclosure().counts)
                self.sent[name][type(reply).__name__] = codec.encode(reply)
                return reply

            job.ask_one = recording
            yield job


def unpacked(data):
    def array(code, body):
        shape = np.frombuffer(body, "<u8", body[0], offset=1)
        return np.frombuffer(body, {1: "<f8", 2: "<i8"}[code], offset=1 + 8 * body[0]).reshape(shape)

    return msgpack.unpackb(data, ext_hook=array)


def overheard(table, **settings):
    """The first of two sites' raw bytes and its messages. Unscaled, so that all is in the table's units."""
    sites = Recorded({"north": table, "south": table[::-1]})
    farflung.fit(sites, scale="none", **settings)
    return b"".join(sites.sent["north"].values()), {
        kind: unpacked(b) for kind, b in sites.sent["north"].items()
    }


def remainder(messages):
    """How many rows the groups leave out, and their sum."""
    rows, model = messages["Description"]["rows"], messages["LocalModel"]["model"]
    means = np.array([column["mean"] for column in messages["Description"]["columns"]])
    return rows - model["counts"].sum(), rows * means - model["counts"] @ model["centroids"]


def floats_in(data):
    """Every float that the bytes could hold, at any offset and in either byte order."""
    found = [
        np.frombuffer(data, order + "f8", (len(data) - offset) // 8, offset)
        for order in "<>"
        for offset in range(8)
    ]
    return np.concatenate(found)


def near_any(vectors, rows):
    return any(np.isclose(vector, rows, rtol=0.01, atol=1e-9).all(axis=1).any() for vector in vectors)


@pytest.mark.parametrize(
    "settings", [{}, {"detectors": "kmeans", "normal_share": 1}, {"combine": "vote"}], ids=str
)
@pytest.mark.parametrize("count", [10, 19, 31, 300, 4_004, 5_003, 10_005])
def test_no_row_no_small_group_and_no_small_remainder(count, settings):
    rows = np.random.default_rng(count).normal(5, 1, (count, 6))
    rows[:, 5] = 0
    rows[7] = planted = np.array([1234.5, -4321.25, 987.125, 5555.5, -777.75, 31337.0])
    data, messages = overheard(rows, **settings)
    assert set(messages) == {"Description", "Done", "LocalModel", "Comparison", "ScoreHistogram"}
    assert not np.isin(rows[rows != 0], floats_in(data)).any()

    local, histogram = messages["LocalModel"], messages["ScoreHistogram"]
    counts, centroids = local["model"]["counts"], local["model"]["centroids"]
    left_out, total = remainder(messages)
    assert min(counts.min(), histogram["counts"].min()) >= MIN_GROUP
    assert not (messages["Comparison"]["cells"] % MIN_GROUP).any()
    for rest in (left_out, count - histogram["counts"].sum(), messages["Comparison"]["left_out"]):
        assert rest == 0 or rest >= MIN_GROUP
    assert not near_any([*centroids, total], rows)

    # An extreme row would show through any sum that holds it, even among many ordinary ones.
    columns = messages["Description"]["columns"]
    excess = [
        total - 5 * left_out,
        *((centroids - 5) * counts[:, None]),
        [c["mean"] * count for c in columns],
    ]
    assert not np.isclose(np.array(excess), planted, rtol=0.05).any()
    assert max(column["deviation"] for column in columns) < 2
    assert local["model"]["radii"].max() < 20


@pytest.mark.parametrize("odd", [1, 3, 11, 12])
def test_odd_rows_among_repeated_ones_are_not_found_by_subtraction(odd):
    random = np.random.default_rng(odd)
    common, strays = random.integers(0, 9, (3, 4)).astype(float), random.uniform(0, 9, (odd, 4))
    _, messages = overheard(np.concatenate([np.repeat(common, 100, axis=0), strays]), detectors="kmeans")
    (left_out, total), model = remainder(messages), messages["LocalModel"]["model"]
    # Try every way in which a sum could be copies of the common rows, plus one row.
    for size, summed in [
        (left_out, total),
        *zip(model["counts"], model["centroids"] * model["counts"][:, None], strict=True),
    ]:
        first, second = (each.ravel() for each in np.mgrid[:size, :size])
        copies = np.column_stack([first, second, size - 1 - first - second])
        guesses = summed - copies[copies[:, 2] >= 0] @ common
        assert np.abs(guesses[:, None] - strays).max(axis=2).min() > 1e-6


@pytest.mark.parametrize("count", [25, 600])
def test_a_centroid_counts_no_small_category(count):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": random.normal(size=count), "kind": random.choice(["a", "b"], count, p=[0.9, 0.1])}
    )
    table.loc[3, "kind"] = "secret"
    data, messages = overheard(table)
    model = messages["LocalModel"]["model"]
    stated = (model["centroids"][:, :-1] * model["counts"][:, None]).round(6)
    assert b"secret" not in data
    assert not model["centroids"][:, -2].any()  # the feature of rare values
    assert ((stated == 0) | (stated >= MIN_GROUP)).all()


def test_a_covariance_entry_needs_min_group_rows():
    rows = np.random.default_rng(0).normal(size=(2_000, 4))
    rows[:, :2] *= 20
    rows[100:, 2] = rows[:99, 3] = rows[199:, 3] = 0  # only row 99 has both
    covariance = overheard(rows)[1]["LocalModel"]["covariance"]
    assert covariance[2, 3] == covariance[3, 2] == 0
    assert covariance.diagonal().all()


def test_a_site_with_few_rows_for_its_width_sends_no_covariance():
    assert overheard(np.random.default_rng(0).normal(size=(60, 30)))[1]["LocalModel"]["covariance"] is None


def tamed(rows):
    return tame(read_table(np.array(rows, float), TableOptions()), MIN_GROUP).numbers


def test_taming_leaves_ordinary_tables_alone():
    rows = np.random.default_rng(0).exponential(size=(5_000, 3))
    assert np.array_equal(tamed(rows), rows)
    assert np.array_equal(tamed(rows.round()), rows.round())


def test_taming_pulls_in_what_a_mean_would_tell():
    counter = np.arange(101.0)
    rows = np.column_stack(
        [[*counter[:100], 1e6], counter < 9, counter < 10, np.where(counter < 9, counter, np.nan)]
    )
    result = tamed(rows)
    assert result[:, 0].tolist() == [*counter[:100], 50 + 46]  # the tenth farthest from the median is 46 away
    assert result[:, 1:3].sum(axis=0).tolist() == [0, 10]
    assert np.isnan(result[:, 3]).all()


def test_taming_replaces_a_few_odd_rows_but_not_min_group_of_them():
    common, odd = [[0, 5]] * 30 + [[5, 0]] * 20, [[1 + i / 10, 2] for i in range(10)]
    assert tamed(common + odd[:9]).tolist() == common + [[0, 5]] * 9
    assert tamed(common + odd).tolist() == common + odd


@pytest.mark.parametrize(("others", "step"), [(9, 0), (10, 8)])
def test_a_step_needs_min_group_cells_and_is_rounded(others, step):
    rows = np.random.default_rng(0).normal(size=(500, 2))
    rows[:, 1] = 0
    rows[:others, 1] = np.linspace(7, 9.3, others)
    assert overheard(rows)[1]["LocalModel"]["steps"].tolist() == [0, step]


@pytest.mark.parametrize("size", [9, 10, 11, 40])
def test_a_minority_has_a_group_only_with_min_group_rows(size):
    rows = np.random.default_rng(size).normal(5, 1, (1_000, 4))
    rows[:size] += 20
    _, messages = overheard(rows)
    model, (left_out, total) = messages["LocalModel"]["model"], remainder(messages)
    assert (model["centroids"].max() > 20) == (size >= MIN_GROUP)
    assert min(model["counts"].min(), left_out) >= MIN_GROUP
    assert not near_any([*model["centroids"], total], rows)
