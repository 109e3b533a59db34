"""A data frame reads as its user sees it, and as the files that it is saved to."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import farflung
from protocol.messages.columns import TableOptions
from site_node.tables.read import read_table
from tests.tables.contents import ids, read, refusal

FRAME = pd.DataFrame(
    {"patient": [7, 7, 9], "visit": [1, 2, 1], "key": [10, 11, 12], "ward": pd.Categorical([101, 205, 101])}
)
WARDS = {"ward": ["101", "205", "101"]}


@pytest.fixture(params=["frame", "parquet", "feather", "arrow"])
def kept(request, tmp_path, monkeypatch):
    """A frame, or what pandas makes of it."""
    monkeypatch.setattr("site_node.tables.batch.BATCH_CELLS", 1)

    def keep(frame):
        if request.param in ("frame", "arrow"):
            return frame if request.param == "frame" else pa.Table.from_pandas(frame)
        getattr(frame, f"to_{request.param}")(tmp_path / "t")
        return tmp_path / "t"

    return keep


@pytest.mark.parametrize(
    ("index", "labels"),
    [
        ("patient", ["7", "7", "9"]),
        ("key", ["10", "11", "12"]),
        (["patient", "visit"], ["7, 1", "7, 2", "9, 1"]),
    ],
)
def test_an_index_is_the_id_and_a_category_is_text(kept, index, labels):
    frame = FRAME.set_index(index)
    source = kept(frame)
    assert ids(source) == labels
    assert read(source) == {name: frame[name].tolist() for name in frame} | WARDS


def test_unnamed_levels_are_not_measured(kept):
    source = kept(FRAME[["ward"]].set_axis(pd.MultiIndex.from_arrays([[5, 5, 8], [0, 3, 1]])))
    assert (ids(source), read(source)) == (["5, 0", "5, 3", "8, 1"], WARDS)


def test_options_reach_the_levels_of_an_index(kept):
    source = kept(FRAME.drop(columns="key").set_index(["patient", "visit"]))
    assert (ids(source, keep=("visit",)), read(source, keep=("visit",))["visit"]) == (
        ["7", "7", "9"],
        [1, 2, 1],
    )
    assert ids(source, ignore=("patient",)) == ["1", "2", "1"]
    table = read_table(source, TableOptions(id="patient"))
    assert (table.id_name, table.names, table.ignored) == ("patient", ("ward", "visit"), ())
    assert ids(kept(FRAME.set_index("key")), id="key") == ["10", "11", "12"]


def test_what_is_ignored_does_not_come_back_through_the_index(kept):
    assert ids(kept(FRAME.set_index("patient", drop=False)), ignore=("patient",)) is None
    source = kept(FRAME.drop(columns="key").set_index(["patient", "visit"]))
    options = {"ignore": ("patient, visit",), "keep": ("patient",)}
    assert (ids(source, **options), read(source, **options)) == (None, WARDS)


def test_a_model_finds_its_columns_in_an_index(kept):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    model = farflung.fit(frame)
    assert model.score(kept(frame.set_index("a"))).tolist() == model.score(frame).tolist()


def test_notes_that_no_longer_fit_are_passed_over():
    table = pa.Table.from_pandas(FRAME.set_index("key"))
    assert ids(table.slice(1)) is None
    assert read(pa.Table.from_pandas(FRAME.set_index("patient")).select(["ward"])) == WARDS
    assert read(table.select(["visit"]).replace_schema_metadata({"pandas": "{"})) == {"visit": [1, 2, 1]}


DIGITS = ["9100000000000017", "1234567890123456789", "1234567890123456790"]
LONG = pd.DataFrame({"k": list(map(Decimal, DIGITS)), "a": [1, 2, 3]})


@pytest.mark.parametrize(
    "source",
    [
        LONG,
        LONG.set_index("k"),
        LONG.astype({"k": "category"}),
        LONG.astype({"k": pd.ArrowDtype(pa.decimal128(38))}),
        LONG.to_dict("records"),
        LONG.to_records(index=False),
        pa.Table.from_pandas(LONG),
        pl.DataFrame({"k": pl.Series(list(map(int, DIGITS)), dtype=pl.Int128), "a": [1, 2, 3]}),
    ],
)
def test_long_ids_and_codes_keep_every_digit(source):
    assert ids(source, id="k") == read(source, text=("k",))["k"] == DIGITS


DOSES = pd.DataFrame({"dose": np.float32([0.1, 0.3, np.nan, -999.9])})


@pytest.mark.parametrize(
    "source",
    [
        DOSES,
        DOSES.astype("Float32"),
        DOSES.astype("float32[pyarrow]"),
        DOSES.astype("category"),
        DOSES.to_records(index=False),
        [{"dose": dose} for dose in DOSES.dose.to_numpy()],
        pa.Table.from_pandas(DOSES),
        pa.Table.from_pandas(DOSES.astype("category")),
    ],
)
def test_a_float32_code_is_spelt_as_it_shows(source):
    assert read(source, text=("dose",), missing=("-999.9",)) == {"dose": ["0.1", "0.3", None, None]}


def test_numbered_columns_keep_their_numbers(tmp_path):
    array = np.random.default_rng(0).normal(size=(60, 3))
    array[7, 1] = 9
    frame = pd.DataFrame(array)
    for source, options in ((frame, {}), (frame, {"ignore": [0]}), (frame[[1, 2]], {})):
        assert farflung.top(source, k=5, **options).outliers[0].reasons[0].column == "1"
    frame.to_parquet(tmp_path / "t.parquet")
    model, from_array = farflung.fit(frame), farflung.fit(array)
    for source in (array, frame, frame[[2, 0, 1]]):
        assert (
            model.score(source).tolist() == from_array.score(source).tolist() == model.score(array).tolist()
        )
    assert model.score(tmp_path / "t.parquet").tolist() == model.score(array).tolist()


def test_what_cannot_be_read_says_why(tmp_path):
    pl.DataFrame({"k": pl.Series([1], dtype=pl.Int128)}).write_parquet(tmp_path / "t.parquet")
    assert "128-bit" in str(refusal(tmp_path / "t.parquet"))
    FRAME.to_feather(tmp_path / "t.feather")
    (tmp_path / "cut").write_bytes((tmp_path / "t.feather").read_bytes()[:-50])
    assert "cut short" in str(refusal(tmp_path / "cut"))
    assert "not a DataFrameGroupBy" in str(refusal(FRAME.groupby("patient")))
