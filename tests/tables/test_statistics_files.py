"""SAS, SPSS, Stata and ARFF files hold what the same table holds as CSV."""

import datetime
import gzip
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from protocol.messages.columns import TableOptions
from site_node.tables.read import read_chunks, read_table, site_name
from tests.tables.contents import contents, ids, read, refusal

FRAME = pd.DataFrame(
    {
        "patient": [101.0, 102.0, 103.0, 104.0],
        "mass": [70.25, np.nan, 1e-12, -3.0],
        "town": ["Köln", "", "Graz", "Köln"],
        "visit": [datetime.date(2024, 2, 29), None, datetime.date(1959, 12, 31), datetime.date(2024, 1, 2)],
        "seen": [datetime.datetime(2024, 1, day, 13, 5, 7) for day in (1, 2, 3, 4)],
    }
)
WRITERS = {
    "sas7bdat": pyreadstat.write_sas7bdat,
    "xpt": pyreadstat.write_xport,
    "sav": pyreadstat.write_sav,
    "zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "dta": pyreadstat.write_dta,
}


@pytest.mark.parametrize("form", WRITERS)
def test_the_same_as_csv(form, tmp_path):
    path = tmp_path / f"north.{form}"
    WRITERS[form](FRAME, path)
    FRAME.to_csv(tmp_path / "north.csv", index=False)
    assert read(path, id="patient") == read(tmp_path / "north.csv", id="patient")
    assert ids(path, id="patient") == ["101", "102", "103", "104"]
    assert read_table(path, TableOptions()).texts["visit"].is_date
    assert site_name(path) == "north"
    (tmp_path / "packed.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert read(tmp_path / "packed.gz") == read(path)
    path.write_bytes(path.read_bytes()[:300])
    assert "file cannot be read" in str(refusal(path))


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata_files_that_pandas_wrote(version, tmp_path):
    frame = pd.DataFrame({"arm": pd.Categorical(["drug", None, "placebo"]), "dose": [1.5, np.nan, 3]})
    frame.to_stata(tmp_path / "t.dta", version=version, write_index=False)
    assert read(tmp_path / "t.dta") == {"arm": ["drug", None, "placebo"], "dose": [1.5, None, 3]}


@pytest.fixture
def survey(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"sex": [1, 2, 9, 1, 7], "pain": [0, 3, 4, 6, 10], "age": [30, 999, 41, -2, 50]}),
        tmp_path / "t.sav",
        variable_value_labels={
            "sex": {1: "male", 2: "female", 9: "refused"},
            "pain": {0: "none", 10: "worst"},
            "age": {999: "unknown"},
        },
        missing_ranges={"age": [999, {"lo": -9, "hi": -1}]},
    )
    return tmp_path / "t.sav"


def test_labels_and_missing_codes(survey):
    assert read(survey) == {
        "sex": ["male", "female", "refused", "male", "7"],
        "pain": [0, 3, 4, 6, 10],
        "age": [30, None, 41, None, 50],
    }
    for token in ("sex=9", "refused"):
        assert read(survey, missing=(token,))["sex"] == ["male", "female", None, "male", "7"]
    assert read(survey, number=("sex",))["sex"] == [1, 2, 9, 1, 7]


def test_a_model_settles_whether_codes_or_labels_are_read(survey):
    (chunk,) = read_chunks(survey, TableOptions(), numbers=["sex"], texts=["pain"])
    assert contents(chunk)["sex"] == [1, 2, 9, 1, 7]
    assert contents(chunk)["pain"][1:] == ["3", "4", "6", "worst"]


def test_statas_lettered_missing_values(tmp_path):
    frame = pd.DataFrame({"age": [30.0, "a", 41.0]})
    pyreadstat.write_dta(frame, tmp_path / "t.dta", missing_user_values={"age": ["a"]})
    assert read(tmp_path / "t.dta") == {"age": [30, None, 41]}


def test_without_the_extra(survey, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert "pip install 'farflung[stats]'" in str(refusal(survey))


ARFF = """% A remark

@RELATION demo
@ATTRIBUTE 'id' real
@attribute 'body mass' NUMERIC
@attribute town {Köln,'New York',R&D}
@attribute smoker {0,1}
@attribute outlier {'yes','no'}
@attribute day date "yyyy-MM-dd"
@attribute note string
@DATA
1,70.25,Köln,0,no,2024-02-29,plain
% another
2,?,'New York',1,'yes',?,'it\\'s 5%, {or so}' % remark

3,1e-12,?,?,'no',2024-01-02, "a b"
4,5,R&D,0,'no',2024-01-03,?
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_arff(encoding, tmp_path):
    (tmp_path / "t.arff").write_text(ARFF, encoding, newline="\r\n")
    assert read(tmp_path / "t.arff", id="id") == {
        "body mass": [70.25, None, 1e-12, 5],
        "town": ["Köln", "New York", None, "R&D"],
        "smoker": ["0", "1", None, "0"],
        "outlier": ["no", "yes", "no", "no"],
        "day": ["2024-02-29", None, "2024-01-02", "2024-01-03"],
        "note": ["plain", "it's 5%, {or so}", "a b", None],
    }
    assert ids(tmp_path / "t.arff", id="id") == ["1", "2", "3", "4"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (ARFF + "5,1\n", "line 18 has 2 cells for 7 attributes"),
        (ARFF + "{0 5, 1 2}\n", "line 18 is a sparse"),
        (ARFF.replace("NUMERIC", "relational"), "line 5 is not an ARFF attribute"),
        (ARFF.partition("@DATA")[0], "no @DATA line"),
    ],
    ids=["short", "sparse", "relational", "no data"],
)
def test_arff_that_cannot_be_read(text, problem, tmp_path):
    (tmp_path / "t.arff").write_text(text)
    assert problem in str(refusal(tmp_path / "t.arff"))


@pytest.mark.parametrize("name", ["formats", "t"])
def test_sas_labels_come_from_the_catalog_beside_the_file(name, tmp_path):
    """The catalog, written with the ReadStat library, has one format: SEX, with 1 male and 2 female."""
    frame = pd.DataFrame({"sex": [1.0, 2.0, np.nan], "visits": [1.0, 2.0, 1.0]})
    pyreadstat.write_sas7bdat(frame, tmp_path / "t.sas7bdat", variable_format={"sex": "SEX"})
    assert read(tmp_path / "t.sas7bdat")["sex"] == [1, 2, None]
    catalog = gzip.decompress(Path(__file__).with_name("formats.sas7bcat.gz").read_bytes())
    (tmp_path / f"{name}.sas7bcat").write_bytes(catalog)
    assert read(tmp_path / "t.sas7bdat") == {"sex": ["male", "female", None], "visits": [1, 2, 1]}
