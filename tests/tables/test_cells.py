import pytest

from protocol.messages.columns import TableOptions
from site_node.tables.read import read_table
from tests.tables.contents import read, refusal


def column(cells, **options):
    return read([[cell] for cell in cells], **options)["c1"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12,000", "1,23,456"], [1234.5, 12000, 123456]),
        (["1.234,5", "12.000", "1\xa0234,5", "1'234"], [1234.5, 12000, 1234.5, 1234]),
        (["\u22122", "(3.5)", "4-", "+.5", "1E3", "\uff11\uff12"], [-2, -3.5, -4, 0.5, 1000, 12]),
        (["$1,200.50", "-$3", "$-4", "($5)"], [1200.5, -3, -4, -5]),
        (["3,50 €", "4€"], [3.5, 4]),
        (["12.3%", "7 %"], [0.123, 0.07]),
        (["5 kg", "6kg"], [5, 6]),
        (["TRUE", "false", "", "True"], [1, 0, None, 1]),
        (["1", "NA", "?", "None", "-", " n/a ", "#N/A"], [1] + [None] * 6),
        (["None", "Mild", " Mild ", "NA", "-", "?"], ["None", "Mild", "Mild", None, "-", None]),
        (["None", "None"], ["None", "None"]),
        (["TRUE", "true", "maybe"], ["true", "true", "maybe"]),
    ],
)
def test_values(cells, values):
    assert column(cells) == values


@pytest.mark.parametrize(
    "cells",
    [
        ["2", "3", "4", "5more"] * 5,
        [f"PC {i}" for i in range(30)] + [str(i) for i in range(70)],
        ["<18", "18-25", "26-40"],
        ["192.168.100.200", "192.168.100.201"],
        ["red", "green", "7"],
        ["1. Industrial"] * 60 + ["2. Information"] * 40,
        ["1. Industrial"] * 9,
        ["1", "2", "1;2", "1|2"] * 2,
        ["1 Male"] * 60 + ["2 Indeterminate"],
        ["0", "1", "2"] * 30 + ["3+"],
    ],
)
def test_categories_and_codes_are_text(cells):
    assert column(cells) == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["pending"] * 80 + [str(i) for i in range(20)],
        ["~0.5"] * 30 + [str(i) for i in range(70)],
        ["unknown"] * 30 + ["0", "1"] * 35,
        ["1-Feb", "2-Mar", "3-Apr"] + ["0", "1"] * 40,
        ["5", "10%", "20%"],
        ["€5", "$6", "$7"],
    ],
)
def test_numbers_with_words_among_them_are_not_retyped(cells):
    assert "row 0, column c1" in str(refusal([[cell] for cell in cells]))
    assert column(cells, text=("C1",)) == cells


@pytest.mark.parametrize(
    "cell",
    [
        *["10/03/2004", "1/31/24", "31.01.2024", "2024-01-31", "2024-01", "31 Jan 2024", "Jan 31, 2024"],
        *[
            "05MAR2024",
            "05MAR24",
            "05MAR2024:00:00:00",
            "05MAR24:13:05:07.250",
            "MAR2024",
            "2024Q1",
            "2024M03",
        ],
        *["20240305T130507", "20240305 13:05", "2024-W10", "5 mars 2024", "5. März 2024", "2024年3月5日"],
        *["2024_03_05", "05 03 2024", "05.03.2024, 08:00 Uhr"],
        *["18.00.00", "6:30 PM", "2024-01-31T06:30:00.5+01:00", "Wed, 31 Jan 2024 06:30:00 GMT"],
    ],
)
def test_dates_and_times(cell):
    text = read_table([[cell], [""]], TableOptions()).texts["c1"]
    assert (text.is_date, text.cell(0), text.cell(1)) == (True, cell, None)


def test_missing_tokens_match_by_text_and_by_value():
    cells = ["-200", "-200,0", -200.0, "1,5", "N.D.", "inf"]
    assert column(cells, missing=("-200", "n.d.", "inf")) == [None, None, None, 1.5, None, None]
    assert column(["a", "b", "-200.0", "x"], missing=("-200", "X")) == ["a", "b", None, None]


def test_na_is_a_place_in_a_column_of_places(saved):
    path = saved("Region,wind,n\nEU,N,1\nNA,NA,NA\n")
    assert read(path) == {"Region": ["EU", "NA"], "wind": ["N", None], "n": [1, None]}
    assert read(path, text=("wind",))["wind"] == ["N", "NA"]
    assert read(path, missing=("NA",))["Region"] == ["EU", None]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *[(name, "NA") for name in ("market", "Sales Region", "country_code", "countryOfBirth", "subregion")],
        *[
            (name, None)
            for name in ("marketing_channel", "supermarket", "market_segment", "regional_manager")
        ],
    ],
)
def test_na_is_a_place_only_where_the_name_says_a_place(name, cell):
    assert read([{name: "EU"}, {name: "NA"}]) == {name: ["EU", cell]}
