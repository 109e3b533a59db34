"""No row moves any noisy sum by more than its bound, and the sums' shares stay within the budget."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from benchmarks.audit import ask_all_counts, audit, blanked, watching, whole
from protocol.errors import InputError
from protocol.messages.schema import DeclaredCategory, DeclaredNumber, Schema
from site_node.privacy import noise
from site_node.privacy.release import publish
from site_node.privacy.rows import RealRows
from site_node.tables.table import Table, Text

BOUND = 2**32  # every sum's bound, in the sampler's units
CELLS = st.floats() | st.sampled_from([0.0, -1.0, 999.0, 1e300, -1e300, math.inf, math.nan, 5e-324])


@st.composite
def batches(draw):
    """A schema, a table with a wild first person, and each row's person."""
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    rows, width = draw(st.sampled_from([(10, 1), (12, 12), (60, 3), (400, 0), (400, 1), (900, 4)]))
    categories, own = draw(st.integers(not width, 2)), draw(st.integers(1, 3))
    numbers = random.standard_t(3, (rows, width)) @ random.normal(size=(width, width))
    numbers[random.random(numbers.shape) < draw(st.sampled_from([0, 0.2]))] = np.nan
    numbers[:own] = np.reshape(
        draw(st.lists(CELLS, min_size=own * width, max_size=own * width)), (own, width)
    )
    names = tuple(f"n{place}" for place in range(width))
    texts = {
        f"t{place}": Text(random.integers(-1, 3, rows).astype(np.int32), ("x", "y", "unnamed"))
        for place in range(categories)
    }
    scale = draw(st.sampled_from([1e-200, 1.0, 1.0, 1e200]))
    columns = [DeclaredNumber(name=name, centre=0.5, scale=scale) for name in names]
    columns += [DeclaredCategory(name=name, values=("x", "y")) for name in texts]
    persons = np.maximum(np.arange(rows), own - 1)
    return Schema(columns=tuple(columns)), Table("t", (*names, *texts), names, numbers, texts), persons


@settings(max_examples=80)
@given(batches(), st.booleans())
def test_blanking_a_person_moves_no_sum_past_its_bound(batch, later):
    schema, table, persons = batch
    earlier = [publish(table, schema, 1.05)] if later else []
    with watching() as first:
        published = publish(table, schema, 1.05, persons, earlier)
    with watching(first) as second:
        again = publish(blanked(table, persons == persons[0]), schema, 1.05, persons, earlier)
    assert list(first) == list(second)
    for name, run in first.items():
        assert np.linalg.norm(run.total - second[name].total) <= BOUND, name
    # Given the same noisy sums, the release is the same, so nothing else of the rows is in it.
    np.testing.assert_equal(published.model_dump(), again.model_dump())
    spent = sum(run.rho for run in first.values())
    assert spent <= 1.05 * (1 - noise.COUNTS_SHARE) * (1 + 1e-12)


@settings(max_examples=25)
@given(batches(), st.sampled_from([0.0, 2.0, math.nan]))
def test_blanking_a_person_moves_no_count_by_more_than_one(batch, score_of_a_gap):
    schema, table, persons = batch
    column = Text(persons.astype(np.int32), list(map(str, range(len(table)))))
    table = replace(table, ids=replace(column, codes=np.arange(len(table), dtype=np.int32)), id_name="id")

    def scores_of(rows):
        return np.where(np.isnan(rows.numbers).any(axis=1), score_of_a_gap, 2.0)

    with watching() as first:
        ask_all_counts(RealRows(table, schema, column, "person"), scores_of)
    with watching() as second:
        ask_all_counts(RealRows(blanked(table, persons == persons[0]), schema, column, "person"), scores_of)
    assert list(first) == list(second) and len(first) == 7
    for name, run in first.items():
        assert np.linalg.norm(run.total - second[name].total) <= BOUND, name
    assert sum(run.rho for run in first.values()) <= 1.05 * noise.COUNTS_SHARE


def test_a_sum_in_groups_is_the_general_sum():
    random = np.random.default_rng(0)
    vectors, groups = random.standard_t(1, (5_000, 3)), random.integers(4, size=5_000)
    vectors[:3, 0] = np.nan, np.inf, 1e300
    budget = noise.Budget(None, random.choice([0, 1 / 3, 1], 5_000))
    expected = budget.sum("general", 1, vectors, 2, by=np.eye(5)[groups])
    assert np.array_equal(budget.sum_in_groups("quick", 1, vectors, 2, groups, 5).values, expected.values)


def test_the_shares_make_the_whole():
    assert noise.PROFILE_SHARE + noise.GROUPS_SHARE + noise.COUNTS_SHARE <= 1


def test_a_budget_refuses_to_overspend():
    budget = noise.Budget(1.0, np.ones(5))
    budget.sum("first", 0.7, np.ones((5, 1)), 1)
    with pytest.raises(RuntimeError, match="overspend"):
        budget.sum("second", 0.31, np.ones((5, 1)), 1)


@pytest.mark.parametrize("epsilon", [0.1, 1, 2, 4, 8, 100])
def test_rho_keeps_within_epsilon_by_the_exact_gaussian_curve(epsilon):
    shift = math.sqrt(2 * noise.rho_of(epsilon))
    delta = norm.cdf(shift / 2 - epsilon / shift) - math.exp(epsilon) * norm.cdf(-shift / 2 - epsilon / shift)
    assert 1e-8 < delta <= 1e-6  # Balle and Wang (2018), theorem 8


@pytest.mark.parametrize("epsilon", [0, -1, 1e9, math.nan, math.inf])
def test_there_is_no_level_that_turns_the_noise_off(epsilon):
    with pytest.raises(InputError, match="epsilon"):
        noise.rho_of(epsilon)


@pytest.mark.slow
def test_the_audit_passes_and_fails_when_noise_is_halved():
    findings = audit(1_000, repeats=25)[0]
    assert all(each.passed for each in findings.values()) and whole(findings).passed
    assert not audit(1_000, repeats=25, halved=["covariance"])[0]["covariance"].passed
