import numpy as np
import pytest

import farflung
from tests import oracle
from tests.records import clinic, halves


@pytest.mark.parametrize("column, value", [("temperature", 3.68), ("pulse", 720.0), ("height", 1.72)])
def test_a_corrupted_cell_is_named_first(column, value):
    table = clinic(1000)
    usual = table[column].mean()
    table.loc[617, column] = value
    first = farflung.top(halves(table), id="patient").outliers[0]
    assert (first.site, first.row, first.id) == ("site2", 117, "P00617")
    assert (first.reasons[0].column, first.reasons[0].value) == (column, value)
    assert first.reasons[0].usual == pytest.approx(usual, rel=0.02)


def test_a_value_is_judged_by_similar_rows():
    """The pulse is the most extreme cell, but the weight is what does not fit the height."""
    table = clinic(20_000)
    table.loc[5, ["height", "weight", "pulse", "temperature"]] = [158, 86, 86, 36.8]
    (found,) = [each for each in farflung.top(table).outliers if each.row == 5]
    assert {reason.column for reason in found.reasons[:2]} == {"height", "weight"}


@pytest.mark.parametrize("rows", [200, 20_000])
def test_a_mistyped_category_reaches_the_top_ten(rows):
    table = clinic(rows)
    table.loc[42, "ward"] = "surgrey"
    (found,) = [
        each for each in farflung.top(halves(table)).outliers if (each.site, each.row) == ("site1", 42)
    ]
    assert (found.reasons[0].column, found.reasons[0].value) == ("ward", "surgrey")
    assert found.reasons[0].usual in ("cardiology", "surgery", "oncology")


@pytest.mark.parametrize("n", [3, 100])
def test_local_weight_is_the_weight_at_the_own_site_alone(n):
    parts = np.split(
        np.random.default_rng(0).normal(size=(300, 3)) * np.linspace(1, 4, 300)[:, None], [200, 295]
    )
    result = farflung.top(parts, n=n, k=5, scale="none")
    local = {"site1": oracle.weights(parts[0], 5), "site2": oracle.weights(parts[1], 5), "site3": [None] * 5}
    assert [each.local_weight for each in result.outliers] == [
        pytest.approx(local[each.site][each.row]) for each in result.outliers
    ]


def test_reasons_do_not_depend_on_how_ties_are_searched():
    parts = np.split(np.random.default_rng(0).integers(0, 4, (2000, 5)).astype(float), 2)
    few, many = (farflung.top(parts, n=n, k=20, scale="none").outliers for n in (5, 200))
    assert few == many[:5]


def test_a_usual_value_is_never_a_reason():
    reasons = [reason for each in farflung.top(clinic(300), n=300).outliers for reason in each.reasons]
    assert len(reasons) > 300
    assert not [reason for reason in reasons if reason.value == reason.usual]
