"""What `top` gives away over real daemons, beside what their ledgers charge."""

import itertools
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import farflung
from farflung.backends.embedded import EmbeddedSites
from protocol.messages.top import Nearest
from tests import oracle
from tests.daemons import edit, start_cluster
from tests.top import solver
from tests.top.test_exactness import SHAPES

pytestmark = pytest.mark.xdist_group("disclosure")

NAMES = ("north", "south", "west")
COLUMNS = ("a", "b", "c", "d")


class Study:
    """Three daemons, whose tables a test replaces by rows that they have never held."""

    def __init__(self, folder):
        self.files, self._serials = [folder / f"{name}.csv" for name in NAMES], itertools.count()
        self.hold(np.random.default_rng(0).normal(size=(3, 50, 4)))

    def hold(self, parts):
        self.parts, serial = list(parts), next(self._serials)
        self.ids = [[f"p{serial}x{row}" for row in range(len(part) + 50)] for part in parts]
        self.write()

    def write(self):
        for file, ids, part in zip(self.files, self.ids, self.parts, strict=True):
            lines = [",".join([name, *map(repr, row)]) for name, row in zip(ids, part.tolist(), strict=False)]
            file.with_suffix(".draft").write_text("\n".join([",".join(["patient", *COLUMNS]), *lines, ""]))
            file.with_suffix(".draft").replace(file)

    def used(self, name):
        return sum(len(entry.new_rows) for entry in self.cluster.ledger(name))

    def leave_room(self, room):
        for name in NAMES:
            edit(self.cluster.site_file(name), allow_rows=self.used(name) + room)

    def top(self, *arguments, **options):
        """The result, all that was said, and the places that each ledger charged for it."""
        before = {name: len(self.cluster.ledger(name)) for name in NAMES}
        record = solver.Recorded(self.cluster.connect())
        result = farflung.top(record, *arguments, **options)
        entries = {name: self.cluster.ledger(name)[before[name] :] for name in NAMES}
        charged = {
            name: {row for each in entries[name] for row in each.rows + each.exposed} for name in NAMES
        }
        gone = sum(each.gone for some in entries.values() for each in some)
        assert (
            sum(map(len, charged.values())) <= result.rows_disclosed <= sum(map(len, charged.values())) + gone
        )
        return result, record, charged


@pytest.fixture(scope="module")
def _running(tmp_path_factory):
    study = Study(folder := tmp_path_factory.mktemp("study"))
    with start_cluster(folder / "cluster", study.files, id="patient", timeout=120) as study.cluster:
        yield study


@pytest.fixture
def study(_running):
    _running.leave_room(10**6)
    return _running


def whole_numbers(span, rows=2000, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(span / 2, span / 7, (3, rows, 4)).round().clip(0, span - 1)


def column_sums(record, site):
    ((_, description),) = record.of(site, "Describe")
    return np.array([each.count * each.mean for each in description.columns])


@pytest.mark.parametrize(
    "span, scale, weight, k",
    [
        (120, "standard", "sum", 20),
        pytest.param(120, "standard", "sum", 50, marks=pytest.mark.slow),
        pytest.param(10, "standard", "sum", 50, marks=pytest.mark.slow),
        (10, "standard", "sum", 8),
        pytest.param(30, "standard", "mean", 50, marks=pytest.mark.slow),
        pytest.param(120, "none", "sum", 20, marks=pytest.mark.slow),
        pytest.param(10, "none", "sum", 5, marks=pytest.mark.slow),
        pytest.param(30, "none", "kth", 20, marks=pytest.mark.slow),
        pytest.param(120, "standard", "kth", 1, marks=pytest.mark.slow),
        pytest.param(4, "standard", "sum", 10, marks=pytest.mark.slow),
    ],
)
def test_no_number_can_be_solved_for_a_row_that_was_not_charged(study, span, scale, weight, k):
    study.hold(whole_numbers(span, seed=k))
    charged, records = {name: set() for name in NAMES}, []
    added = np.array([[span // 2, 1, span - 2, span // 3]], float)
    for _ in range(2):
        result, record, now = study.top(10, k, scale=scale, weight=weight)
        for name, part in zip(NAMES, study.parts, strict=True):
            charged[name] |= now[name]
            assert solver.recovered(record, name, part, span, charged[name]) <= charged[name]
        records.append(record)
        study.parts[0] = np.vstack([study.parts[0], added])
        study.write()
    assert column_sums(records[1], "north") - column_sums(records[0], "north") == pytest.approx(added[0])
    assert 2000 in charged["north"]
    # Unscaled whole numbers have whole squared distances, so their sums can be solved however wide the range.
    is_cheap = span > 100 and scale == "standard"
    assert result.rows_disclosed == result.rows_sent + result.rows_exposed < (150 if is_cheap else 3000)


@pytest.mark.slow
def test_the_solver_recovers_rows_from_exact_distances():
    parts = whole_numbers(120, rows=500)
    record = solver.Recorded(EmbeddedSites(dict(zip(NAMES, parts, strict=True)), pool=False))
    farflung.top(record, 3, 20)
    assert len(solver.recovered(record, "north", parts[0], 120)) < 20
    for at, (name, request, reply) in enumerate(record.exchanges):
        if name == "north" and isinstance(reply, Nearest):
            space = record.of(name, "Adopt")[0][0].space
            keys, points = request.candidates.keys, request.candidates.points
            lists = [
                np.sort(solver.Around(point, space, 120, parts[0], -1).real)[int(key < 500) :][:20]
                for key, point in zip(keys, points, strict=True)
            ]
            record.exchanges[at] = (
                name,
                request,
                Nearest(counts=np.full(len(keys), 20), distances=np.ravel(lists)),
            )
    assert len(solver.recovered(record, "north", parts[0], 120)) >= 20


@settings(max_examples=15)
@given(
    st.sampled_from(["ties", "ties", "duplicates", "normal", "heavy tails", "far clusters", "huge"]),
    st.integers(0, 10**6),
    st.sampled_from([1, 3, 10, 100]),
    st.sampled_from([1, 2, 5, 20]),
    st.sampled_from(["sum", "mean", "kth"]),
)
def test_daemons_match_brute_force(_running, shape, seed, n, k, weight):
    random = np.random.default_rng(seed)
    rows = SHAPES[shape](random, (int(random.integers(60, 200)), 4))
    _running.leave_room(10**6)
    _running.hold(np.split(rows, np.sort(random.choice(range(10, len(rows) - 10, 10), 2))))
    result = farflung.top(_running.cluster.connect(), n, k, weight=weight, scale="none")
    oracle.assert_same_top(result, oracle.ranking(_running.parts, k, weight), n, exact_ties=shape == "ties")


def test_the_same_job_again_needs_no_room(study):
    study.hold(whole_numbers(60, rows=700))
    first, _, _ = study.top()
    study.leave_room(0)
    again, _, _ = study.top()
    assert [(each.id, each.weight) for each in again.outliers] == [
        (each.id, pytest.approx(each.weight, rel=1e-9)) for each in first.outliers
    ]


def test_two_sums_that_differ_by_a_row_charge_it(study):
    rows = np.random.default_rng(1).normal(size=(1800, 4))
    rows[0] = 9
    study.hold(np.split(rows, 3))
    charged = [study.top(1, k, scale="none")[2] for k in (60, 61)]
    site, row = divmod(int(np.argsort(oracle.distances_to(rows, rows[0]))[61]), 600)
    assert row in charged[1][NAMES[site]]
    assert sum(map(len, charged[1].values())) < 15


def test_a_threshold_that_every_row_passes_stops_at_once_and_says_what_would_do(study):
    study.hold(np.random.default_rng(2).normal(size=(3, 1000, 4)))
    study.leave_room(850)
    before = [study.used(name) for name in NAMES]
    with pytest.raises(farflung.CapReached, match=r"stopped early.*allow_rows of \d+ at north") as refusal:
        study.top(threshold=0.1)
    assert [study.used(name) for name in NAMES] == before
    threshold = float(re.search(r"--threshold ([\d.]+),", str(refusal.value))[1])
    expected = oracle.ranking(study.parts, 50, scale="standard")
    result, _, _ = study.top(threshold=threshold)
    oracle.assert_same_top(result, expected, sum(each[2] > threshold for each in expected))
    assert len(result.outliers) > 100


@pytest.mark.parametrize("options", [{"k": 1}, {"weight": "kth"}, {"method": "published"}], ids=str)
def test_a_hopeless_threshold_is_cheap_under_any_options(study, options):
    study.hold(np.random.default_rng(3).normal(size=(3, 1000, 4)))
    study.leave_room(850)
    before = np.array([study.used(name) for name in NAMES])
    with pytest.raises(farflung.CapReached, match="stopped early"):
        study.top(threshold=0.0, **options)
    assert max([study.used(name) for name in NAMES] - before) <= 50


def test_a_narrow_table_stops_before_any_sum_and_says_what_cap_would_do(study):
    study.hold(whole_numbers(10, seed=5))
    study.leave_room(60)
    with pytest.raises(farflung.CapReached, match="so few different rows") as refusal:
        study.top()
    assert refusal.value.partial.rows_exposed == 0
    advice = re.findall(r"site (\w+):.*allow_rows of (\d+)", str(refusal.value))
    study.leave_room(max(int(cap) - study.used(name) for name, cap in advice))
    assert study.top()[0].exact


@pytest.mark.slow
def test_a_table_without_outliers_stops_before_the_cap_is_spent(study):
    study.hold(np.random.default_rng(4).random((3, 20_000, 4)))
    study.leave_room(60)
    with pytest.raises(farflung.CapReached, match="stopped early") as refusal:
        study.top(5, 3)
    assert refusal.value.partial.rows_disclosed < 90
    assert "estimates" in refusal.value.partial.caption()
