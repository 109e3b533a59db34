"""Cells that say more than a number: a laboratory's limits, DR and CR, and lists of choices."""

import numpy as np
import pandas as pd
import pytest

import farflung
from tests.tables.contents import read, refusal

pytestmark = pytest.mark.usefixtures("each_path")


def file_of(cells, separator=",", other="1.5"):
    return f"x{separator}other\n" + "".join(f'"{cell}"{separator}{other}\n' for cell in cells)


LAB = [f"{value / 10}" for value in range(20, 320)]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("<1.9", 1.9),
        ("< 1.9", 1.9),
        ("<=2", 2),
        ("≤0.5", 0.5),
        (">1,000.5", 1000.5),
        ("≥ 90", 90),
        ("<-3", -3),
    ],
)
def test_a_limit_is_read_as_the_limit_and_the_owner_is_told(saved, caplog, cell, value):
    path = saved(file_of([cell, *LAB, cell]))
    assert read(path)["x"] == [value, *map(float, LAB), value]
    assert "column 'x' has 2 cells with < or >" in caplog.text
    assert read(path, missing=(cell,))["x"][0] is None
    assert read(path, text=("x",))["x"][0] == cell


def test_limits_in_other_company(saved):
    assert read(saved(file_of(["<1,9", "2,5", "3"], ";", "1,5")))["x"] == [1.9, 2.5, 3]
    assert read(saved(file_of(["<0.5 mg/l", "2.5 mg/l"])))["x"] == [0.5, 2.5]
    assert read(saved(file_of(["<1.9"] * 900 + LAB)))["x"] == [1.9] * 900 + list(map(float, LAB))
    bands = ["<1", "1", "2", ">2"] * 10
    assert read(saved(file_of(bands)))["x"] == bands
    assert read(saved(file_of(bands)), number=("x",))["x"] == [1, 1, 2, 2] * 10


@pytest.mark.parametrize(
    "cells",
    [
        ["1,200.50 DR", "3.00 CR"],
        ["1200.50DR", "3.00CR"],
        ["1200.50 Dr.", "3 Cr."],
        ["DR 1200.50", "CR 3.00"],
        ["$1,200.50 DR", "$3.00 CR"],
        ["1200.50 DR", "3.00"],
    ],
)
def test_debits_are_negative_unless_the_user_says_otherwise(saved, caplog, cells):
    path = saved(file_of(cells * 150))
    assert read(path)["x"] == [-1200.5, 3] * 150
    assert "150 cells with DR read as negative" in caplog.text
    if "C" in cells[1]:
        assert read(path, negative="CR")["x"] == [1200.5, -3] * 150


def test_a_bare_amount_beside_credits_needs_the_user(saved):
    path = saved(file_of(["5.00"] * 300 + ["3.00 CR"]))
    assert "line 302, column x" in (message := str(refusal(path))) and "--negative CR" in message
    assert read(path, negative="CR")["x"][-2:] == [5, -3]


def test_doors_are_no_debits(saved):
    assert read(saved(file_of(["2DR", "4DR", "WAGON"] * 9)))["x"][:3] == ["2DR", "4DR", "WAGON"]


def test_a_model_remembers_which_side_is_negative():
    amounts = np.random.default_rng(0).normal(50, 5, 300).round(2)
    frame = pd.DataFrame({"x": [f"{each:.2f} CR" for each in amounts]})
    scores = farflung.fit(frame, negative="CR").score(pd.DataFrame({"x": ["50.00 CR", "50.00 DR"]}))
    assert scores[0] < 1 < scores[1]


@pytest.mark.parametrize(
    "answers",
    [["1", "2", "3", "1,3", "2,3"], ["1,2", "1,3", "2,3"], ["1", "1,2,4", "2,10"], ["1", "2", "1, 2"]],
)
def test_lists_of_choices_are_categories(saved, caplog, answers):
    assert read(saved(file_of(answers * 100)))["x"] == answers * 100
    assert "lists of choices" in caplog.text


def test_a_decimal_comma_is_no_list_where_it_is_stated_or_proved(saved):
    answers, values = ["1", "2", "3", "1,3", "2,3"] * 100, [1, 2, 3, 1.3, 2.3] * 100
    assert read(saved(file_of(answers)), number=("x",))["x"] == values
    assert read(saved(file_of(answers, ";", "70,25")))["x"] == values


def test_a_lone_comma_among_points_is_refused(saved):
    assert "line 302, column x" in str(refusal(saved(file_of(["1", "2", "3"] * 100 + ["1,3"]))))


def test_a_decimal_comma_beside_a_column_of_points_is_remarked_on(saved, caplog):
    cells = [f"{value},{value % 7}5" for value in range(100, 400)]
    assert read(saved(file_of(cells)))["x"][:2] == [100.25, 101.35]
    assert "300 cells read with a decimal comma" in caplog.text
