"""Each guess about a file's layout has an option that overrules it."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

import farflung
from tests.tables.contents import read, refusal

ROWS = "".join(f"{row % 50 + 20},{row % 7}.5\n" for row in range(250))
TABLE = {"age": [row % 50 + 20 for row in range(250)], "dose": [row % 7 + 0.5 for row in range(250)]}


@pytest.mark.parametrize("extra", ["years,mg\n", "Your age,Your dose\n{id: 1},{id: 2}\n", ",mg\n"])
def test_further_header_rows(saved, each_path, extra):
    path, rows = saved("age,dose\n" + extra + ROWS), extra.count("\n") + 1
    assert f"--header-rows {rows}" in str(refusal(path))
    assert read(path, header_rows=rows) == TABLE


def test_a_stray_that_recurs_further_down_is_no_header_row(saved):
    assert "--header-rows" not in str(refusal(saved("age,dose\n20,<LOD\n" + ROWS + "20,<LOD\n")))


def test_margins_that_look_like_rows(saved, each_path):
    path = saved("site,year\n7,2024\n8,2025\nage,dose\n" + ROWS + "end of file\n\n250,rows\n")
    assert read(path, skip_lines=3, footer_rows=2) == TABLE


def test_a_workbook_takes_the_same_options(tmp_path):
    book = openpyxl.Workbook()
    for row in [[7, 2024], ["age", "dose"], ["years", "mg"], *zip(*TABLE.values(), strict=True), ["end"]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx", skip_lines=1, header_rows=2, footer_rows=1) == TABLE


@pytest.mark.parametrize(("option", "separator"), [("~", "~"), ("tab", "\t"), ("space", " "), (":", ":")])
def test_a_separator(saved, each_path, option, separator):
    assert read(saved(("age,dose\n" + ROWS).replace(",", separator)), separator=option) == TABLE


@pytest.mark.parametrize(
    ("encoding", "town"), [("cp1250", "Łódź"), ("shift_jis", "東京"), ("utf-16-le", "é")]
)
def test_an_encoding(saved, encoding, town):
    path = saved(f"town,n\n{town},1\n".encode(encoding))
    assert read(path, encoding=encoding) == {"town": [town], "n": [1]}
    assert "is not in ascii" in str(refusal(path, encoding="ascii"))
    assert "no text encoding 'klingon'" in str(refusal(path, encoding="klingon"))


def test_a_model_knows_the_legacy_encoding_of_its_tables(saved):
    text = "town,age,dose\n" + "".join(f"Łódź,{row}\n" for row in ROWS.split())
    old, new = saved(text.encode("cp1250"), "old.csv"), saved(text, "new.csv")
    model = farflung.fit(old, encoding="cp1250")
    assert model.score(old).tolist() == model.score(new).tolist()


def test_names_that_differ_only_in_case(saved):
    path = saved("b,x,B\n1,2,3\n")
    assert read(path) == {"b": [1], "x": [2], "B (2)": [3]}
    assert read(saved("B,x,b\n3,2,1\n", "turned.csv")) == read(path)
    assert list(read(path, ignore=("b",)).values()) == [[2], [3]]
    assert list(read(path, ignore=("B",)).values()) == [[1], [2]]
    assert list(read(path, ignore=("B (2)",)).values()) == [[1], [2]]
    assert read(path, ignore=("b", "B")) == {"x": [2]}


@pytest.mark.parametrize("ignore", [[], ["b"], ["B"], ["b", "B"]])
def test_a_model_tells_such_names_apart_as_its_fit_did(ignore):
    frame = pd.DataFrame(np.random.default_rng(0).normal([0, 9, 50], size=(200, 3)), columns=["b", "x", "B"])
    assert np.median(farflung.fit(frame, ignore=ignore).score(frame)) < 1


def test_the_command_line_has_every_option(saved, command):
    rows = [f"{age}~{dose} CR~1,{age % 3 + 1}\n" for age, dose in zip(*TABLE.values(), strict=True)]
    text = "".join(["1~2~3\n", "wiek~złoty~size\n", "y~z~m\n", *rows, "end\n"])
    options = "--separator ~ --encoding cp1250 --skip-lines 1 --header-rows 2 --footer-rows 1 --negative CR"
    done = command("top", saved(text.encode("cp1250")), *options.split(), "--number", "size", "--json")
    ages = np.array(TABLE["age"])
    clean = pd.DataFrame({"wiek": ages, "złoty": -np.array(TABLE["dose"]), "size": 1.1 + ages % 3 / 10})
    found, expected = json.loads(done.stdout), farflung.top(clean).outliers
    assert [each["weight"] for each in found["outliers"]] == pytest.approx([each.weight for each in expected])
    assert found["rows"] == {"t": 250}
