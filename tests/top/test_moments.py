"""The rows that a table's exact moments give away, alone or beside an earlier job's."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anomaly_math.exposure.sketches import items_of, listed, sketch
from tests.network.tables import write_table
from tests.network.test_gate import Site

ROWS = np.random.default_rng(0).normal(100, 10, (1000, 3)).round()


def described(site, rows=None, **options):
    if rows is not None:
        write_table(site.data, rows)
    site.restart()
    return list(site.describe("top", **options).exposed_places)


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, ROWS[:700], allow_rows=100)
    assert described(site) == []
    return site


@pytest.mark.parametrize("added, exposed", [(1, [700]), (9, range(700, 709)), (10, []), (300, [])])
def test_a_few_added_rows_are_charged(site, added, exposed):
    assert described(site, ROWS[: 700 + added]) == list(exposed)
    assert len(site.gate.ledger.rows_sent) == len(exposed)


def test_a_removed_row_is_charged_once(site):
    site.fetch(699)
    assert described(site, ROWS[:698]) == [698, 699]  # past the table's end
    assert len(site.gate.ledger.rows_sent) == 2


def test_an_edited_row_is_charged_as_it_was_and_as_it_is(site):
    rows = ROWS[:700].copy()
    rows[5, 1] += 1
    assert described(site, rows) == [5, 700]


def test_every_earlier_table_counts_and_not_only_the_last(site):
    assert described(site, ROWS[300:]) == []
    assert described(site, ROWS[:701]) == [700]


def test_a_refused_job_leaves_no_trace(tmp_path):
    site = Site(tmp_path, ROWS[:700], allow_rows=1)
    described(site)
    write_table(site.data, ROWS[:705])
    assert site.describe("top").cause == "refused"
    assert described(site, ROWS[:710]) == []


def test_one_new_cell_in_a_sparse_column_is_charged_among_many_new_rows(tmp_path):
    rows = ROWS.copy()
    rows[50:, 2] = 0
    rows[850, 2] = 57
    site = Site(tmp_path, rows[:700], allow_rows=100)
    assert (described(site), described(site, rows)) == ([], [850])


def test_added_rows_are_charged_once_nearly_all_of_them_have_left(site):
    described(site, ROWS[:712])
    assert site.fetch(*range(700, 709)).exposed_places == ()
    assert site.fetch(709).exposed_places == (710, 711)


def test_a_missing_token_charges_the_few_rows_that_hold_it(site):
    counts = Counter(ROWS[:700, 0].tolist())
    rare = min(counts, key=counts.get)
    assert described(site, missing=(f"systolic={rare}",)) == np.flatnonzero(ROWS[:700, 0] == rare).tolist()
    assert counts[100] >= 10
    assert set(described(site, missing=("systolic=100.0",))) <= set(np.flatnonzero(ROWS[:700, 0] == rare))


def test_one_huge_cell_is_charged(tmp_path):
    rows = ROWS.copy()
    rows[3, 0] = 1e5
    assert described(Site(tmp_path, rows, allow_rows=5)) == [3]


@given(st.lists(st.integers(0, 40), max_size=300), st.lists(st.integers(0, 400), max_size=300))
def test_two_sketches_list_their_difference(one, other):
    shared = np.arange(1000, 6000)
    one, other = (items_of(np.array(each, np.int64)) for each in (one, other))
    expected = Counter(one.tolist())
    expected.subtract(other.tolist())
    both = (sketch(np.append(each, items_of(shared))) for each in (one, other))
    assert listed(next(both) - next(both)) == expected
    assert listed(sketch(items_of(shared))) is None
