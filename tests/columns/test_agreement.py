"""One feature space over all sites: roles, categories, missing cells and identifiers."""

import numpy as np
import pandas as pd
import pytest

import farflung
from tests import oracle
from tests.records import clinic, halves


def roles(result):
    return {role.name: role.role for role in result.agreement.roles}


def test_each_column_gets_its_role():
    table = clinic(400).assign(line=np.arange(400), ward_id=np.arange(400) % 7, blank=np.nan)
    result = farflung.top(halves(table), id="patient", ignore="pulse")
    assert roles(result) == {
        **dict.fromkeys(["height", "weight", "temperature"], "number"),
        **dict.fromkeys(["seen", "remark", "line", "ward_id", "blank"], "label"),
        "ward": "category",
        "patient": "id",
        "pulse": "ignored",
    }


def test_labels_do_not_steer_the_distance():
    table = clinic(400)
    labelled = table.assign(line=np.arange(400), account_no=np.random.default_rng(0).permutation(10**6)[:400])
    bare = table.drop(columns=["patient", "seen", "remark"])
    assert farflung.top(halves(labelled)).outliers == farflung.top(halves(bare)).outliers


def test_a_label_that_one_site_lacks_stops_nothing():
    first, second = halves(clinic(400))
    found = farflung.top([first, second.drop(columns=["seen", "remark"])], id="patient")
    whole = farflung.top([first, second], id="patient")
    assert [(each.id, each.weight) for each in found.outliers] == [
        (each.id, each.weight) for each in whole.outliers
    ]


def test_the_id_of_one_site_is_not_measured_at_another():
    table = clinic(400).assign(payment=np.random.default_rng(0).permutation(10**6)[:400])
    first, second = halves(table)
    assert roles(farflung.top([first.set_index("payment"), second.reset_index(drop=True)]))["payment"] == "id"


def test_keep_measures_a_column_that_looks_like_an_id():
    table = clinic(100).assign(year=np.arange(1900, 2000))
    assert roles(farflung.top(table))["year"] == "label"
    assert roles(farflung.top(table, keep="Year"))["year"] == "number"


@pytest.mark.filterwarnings("ignore:Column .* is measured")
def test_a_possible_id_is_measured_but_pointed_out():
    table = clinic(300).assign(c3=np.random.default_rng(0).permutation(10**6)[:300])
    result = farflung.top(table)
    assert roles(result)["c3"] == "number"
    assert ["'c3'" in note for note in result.agreement.notes] == [True]


def test_the_only_column_is_measured_even_if_it_counts():
    assert farflung.top(pd.DataFrame({"x": np.arange(30)}), n=1, k=2, scale="none").outliers[0].weight == 3


@pytest.mark.parametrize("changed", [0, 1])
def test_column_order_case_and_spaces_change_nothing(changed):
    parts = halves(clinic(400))
    expected = farflung.top(parts)
    other = parts[changed][parts[changed].columns[::-1]].rename(columns=lambda name: f" {name.upper()} ")
    parts[changed] = other.assign(**{" WARD ": other[" WARD "].str.upper() + " "})
    found = farflung.top(parts)
    assert [(each.site, each.row, each.weight) for each in found.outliers] == [
        (each.site, each.row, each.weight) for each in expected.outliers
    ]


def test_missing_cells_take_the_mean_and_are_counted():
    rows = np.random.default_rng(0).normal(5, 2, (300, 3))
    rows[::7, 1] = np.nan
    rows[:150, 2] = np.nan  # all of one site's
    filled = np.nan_to_num((rows - np.nanmean(rows, axis=0)) / np.nanstd(rows, axis=0))
    result = farflung.top(np.split(rows, 2), k=5)
    oracle.assert_same_top(result, oracle.ranking(np.split(filled, 2), 5), 10)
    assert [role.missing for role in result.agreement.roles] == [0, 43, 150]


def test_columns_that_are_constant_at_one_site_or_nearly_all_zero():
    rows = np.random.default_rng(0).normal(size=(400, 4))
    rows[:200, 0], rows[:, 1], rows[:, 2] = 3.0, 0.0, 0.1
    rows[333, 1] = 1e-9
    result = farflung.top(np.split(rows, 2), k=5)
    oracle.assert_same_top(result, oracle.ranking(np.split(rows, 2), 5, scale="standard"), 10)
    assert (result.outliers[0].row, result.outliers[0].reasons[0].column) == (133, "c2")


def test_categories_by_hand():
    """Named categories are the root of 2 apart. With 1 rare row in 25, the rare feature is 5."""
    table = pd.DataFrame({"colour": ["red"] * 12 + ["blue"] * 12 + ["bleu"]})
    found = farflung.top(table, n=2, k=12, weight="kth").outliers
    assert [(each.row, each.weight) for each in found] == [
        (24, pytest.approx(26**0.5)),
        (0, pytest.approx(2**0.5)),
    ]


def test_a_category_is_named_if_any_one_site_has_enough_of_it():
    common = ["a"] * 30
    result = farflung.top(
        [pd.DataFrame({"x": common + rest}) for rest in (["b"] * 10 + ["c"] * 9, ["b"] + ["c"] * 9)]
    )
    assert result.agreement.space.columns[0].levels == ("a", "b")


@pytest.mark.parametrize(
    "change, message",
    [
        (
            lambda table: table.drop(columns="pulse"),
            "site1 has a column 'pulse' that site site2 lacks.*--ignore",
        ),
        (
            lambda table: table.assign(pulse="high"),
            "'pulse' holds numbers at site site1 and text at site site2",
        ),
    ],
)
def test_columns_that_disagree_name_both_sites(change, message):
    first, second = halves(clinic(200))
    with pytest.raises(farflung.InputError, match=message):
        farflung.top([first, change(second)])
    assert farflung.top([first, change(second)], ignore="pulse").exact


def test_a_misspelt_option_is_an_error():
    with pytest.raises(farflung.InputError, match="--ignore 'plus': no site has that column"):
        farflung.top(clinic(100), ignore="plus")


def test_a_table_of_labels_alone_is_an_error():
    with pytest.raises(farflung.InputError, match="No column is left"):
        farflung.top(clinic(100)[["patient", "seen"]])


def test_too_many_categories_are_refused():
    table = pd.DataFrame({"shop": [f"s{row % 1001}" for row in range(10_010)]})
    with pytest.raises(farflung.InputError, match="more than 1,000 categories"):
        farflung.top(table)


@pytest.mark.filterwarnings("ignore:Column .* is measured")
def test_only_a_names_last_word_makes_it_an_id():
    measured = [
        "account_balance",
        "num_bytes",
        "number of shares",
        "row_count",
        "price index",
        "NO2",
        "id_checks",
    ]
    labels = ["accountNo", "Order Number", "customerID", "index", "Unnamed: 0", "ID No."]
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.choice(10**6, 200, replace=False) for name in measured + labels})
    assert roles(farflung.top(table)) == dict.fromkeys(measured, "number") | dict.fromkeys(labels, "label")
