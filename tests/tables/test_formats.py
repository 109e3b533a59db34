import datetime
import decimal
import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from protocol.messages.columns import TableOptions
from site_node.tables.read import read_table, site_name
from tests.tables.contents import contents, ids, read, refusal

COLUMNS = {
    "key": [17, 18, 19],
    "day": [datetime.date(2024, 1, day) for day in (1, 2, 3)],
    "size": [1.5, None, -200.0],
    "count": [3, None, 5],
    "ok": [True, False, None],
    "kind": ["a", None, " b"],
    "code": [10, 20, None],
    "none": [None] * 3,
}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def as_source(form, columns, folder):
    table, path = pa.table(columns), folder / f"t.{form}"
    if form == "xlsx":
        return workbook(path, data=[list(columns), *zip(*columns.values(), strict=True)])
    if form in ("csv", "jsonl", "parquet"):
        getattr(pl.from_arrow(table), f"write_{form.replace('jsonl', 'ndjson')}")(path)
        return path
    frame = pd.DataFrame(columns)
    in_memory = {"pandas": frame, "nullable": frame.convert_dtypes(), "polars": pl.from_arrow(table)}
    in_memory["records"] = frame.convert_dtypes().to_dict("records")
    return in_memory.get(form, table)


FORMS = ["csv", "xlsx", "jsonl", "parquet", "pandas", "nullable", "polars", "arrow", "records"]


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_table(form, tmp_path):
    options = TableOptions(id="KEY", missing=("-200",), text=("code",))
    table = read_table(as_source(form, COLUMNS, tmp_path), options)
    assert contents(table) == {
        "day": ["2024-01-01", "2024-01-02", "2024-01-03"],
        "size": [1.5, None, None],
        "count": [3, None, 5],
        "ok": [1, 0, None],
        "kind": ["a", None, "b"],
        "code": ["10", "20", None],
        "none": [None] * 3,
    }
    assert [name for name, text in table.texts.items() if text.is_date] == ["day"]
    assert (table.id_name, table.ids.cell(2), table.from_array) == ("key", "19", False)


@pytest.mark.parametrize("form", FORMS)
def test_a_huge_number_is_refused_in_every_format(form, tmp_path):
    source = as_source(form, {"a": [1.5, -1e305], "b": [1, 2]}, tmp_path)
    assert "column a" in str(refusal(source))
    assert read(source, ignore=("a",)) == {"b": [1, 2]}


@pytest.mark.parametrize("form", ["jsonl", "parquet", "polars"])
def test_long_integer_ids_are_exact(form, tmp_path):
    source = as_source(form, {"k": [2**63 - 1, None], "a": [1, 2]}, tmp_path)
    assert ids(source, id="k") == [str(2**63 - 1), None]


def test_arrays(tmp_path):
    array = np.array([[1.0, 2.0], [np.nan, -200.0]])
    table = read_table(array, TableOptions(ignore=("absent",)))
    assert table.numbers is array and table.from_array and read_table(table, TableOptions()) is table
    np.save(tmp_path / "t.npy", np.asfortranarray(array))
    for source in (array, tmp_path / "t.npy", [[1, 2], [None, -200]]):
        assert read(source, missing=("-200",)) == {"c1": [1, None], "c2": [2, None]}
        assert read_table(source, TableOptions(ignore=("C1",))).ignored == ("c1",)
    assert read(pd.DataFrame(array), missing=("-200",)) == {"0": [1, None], "1": [2, None]}
    assert read_table(pd.DataFrame(array), TableOptions(ignore=("0",))).ignored == ("0",)
    assert array[1, 1] == -200
    assert read([True, False]) == {"c1": [1, 0]}
    assert read([[1, "a"], [2.5, "b"]]) == {"c1": [1, 2.5], "c2": ["a", "b"]}
    assert read(np.ma.masked_equal([1, 2], 2)) == {"c1": [1, None]}
    assert read(np.float32([1, -999.9]), missing=("-999.9",)) == {"c1": [1, None]}
    assert read(np.array([(1, "a")], [("n", "i4"), ("k", "U1")])) == {"n": [1], "k": ["a"]}
    assert read(np.empty((0, 2))) == {"c1": [], "c2": []}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (np.float32([[1, 2], [3, np.inf]]), "row 1, column c2"),
        ([[10**400]], "row 0, column c1"),
        ([{"a": 1}, [2]], "row 1 is not a dict"),
        ([[1, 2], [3]], "differ in length"),
        (np.zeros((2, 2, 2)), "3 dimensions"),
        (np.array([1j]), "complex"),
        (None, "NoneType"),
        (pd.DataFrame([[1, 2]], columns=["a", "a "]), "same name"),
        ("absent.csv", "no such file"),
        (".", "folder"),
    ],
)
def test_bad_sources(source, words):
    assert words in str(refusal(source))


def test_a_frame_s_index_is_its_id_unless_it_counts_rows(tmp_path):
    frame = pd.DataFrame({"a": [1, 2, 3], "k": pd.Categorical([7, 8, 7])})
    assert ids(frame) is None
    assert ids(frame[frame.a > 1]) == ["1", "2"]
    named = frame.set_axis(["x", "y", "z"])
    named.to_parquet(tmp_path / "t.parquet")
    assert ids(named) == ids(tmp_path / "t.parquet") == ["x", "y", "z"]
    assert read(named) == {"a": [1, 2, 3], "k": ["7", "8", "7"]}
    assert read(named, id="k") == {"a": [1, 2, 3]}


def test_arrow_types():
    stamp = datetime.datetime(2024, 1, 2, 3, 4, 5)
    columns = {
        "price": [None, decimal.Decimal("1.25"), None],
        "small": pa.array([9, None, 200], pa.uint8()),
        "kind": pa.array(["z", "1", None]).dictionary_encode(),
        "at": pa.array([stamp] * 3, pa.timestamp("ns", "UTC")),
        "took": [datetime.timedelta(seconds=90)] * 3,
        "in": [{"x": 1}, {"x": 2}, None],
    }
    table = read_table(pa.table(columns).slice(1), TableOptions(ignore=("at",)))
    assert contents(table) == {
        "price": [1.25, None],
        "small": [None, 200],
        "kind": ["1", None],
        "took": ["0:01:30"] * 2,
        "in.x": [2, None],
    }
    assert read_table(pa.table(columns), TableOptions()).texts["at"].is_date
    assert read(pa.table({"a": pa.array([], pa.int8())})) == {"a": []}


def test_excel_sheets_titles_and_errors(tmp_path):
    rows = [[], [None, "Report"], [], [None, "a", "b"], [None, 1.234, "2,5"], [None, 2, 3.125]]
    path = workbook(tmp_path / "one.xlsx", notes=[["Read me"]], data=rows)
    assert read(path) == {"a": [1.234, 2], "b": [2.5, 3.125]}
    path = workbook(tmp_path / "two.xlsx", North=rows, South=[*rows, [None, "#DIV/0!", 1]])
    assert "--sheet: Sheet, North, South" in str(refusal(path))
    assert read(path, sheet="north") == read(path, sheet="2") == {"a": [1.234, 2], "b": [2.5, 3.125]}
    assert "sheet row 7, column a: '#DIV/0!'" in str(refusal(path, sheet="South"))
    assert "no sheet 'West'" in str(refusal(path, sheet="West"))


def test_a_merged_cell_fills_its_rows(tmp_path):
    frame = pd.DataFrame(
        {"town": list("aaab"), "ward": [10, 10, 20, 20], "bed": [1, 2, 1, 2], "x": [0.5] * 4}
    )
    frame.set_index(["town", "ward", "bed"]).to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1)
    assert read(tmp_path / "t.xlsx") == read(frame)


@pytest.mark.parametrize(
    ("head", "merged"),
    [
        ([["Report"], [], ["bed", "low", "high"], []], ["A1:C2", "A3:A4", "B3:B4", "C3:C4"]),
        ([[], [], ["bed", "Pressure"], [None, "low", "high"]], ["A3:A4", "B3:C3", "E1:E99"]),
    ],
)
def test_merged_titles_and_headers_are_not_rows(tmp_path, head, merged):
    book = openpyxl.load_workbook(workbook(tmp_path / "t.xlsx", data=[*head, [1, 80, 120], [2, None, 130]]))
    for cells in merged:
        book["data"].merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx") == {"bed": [1, 2], "low": [80, None], "high": [120, 130]}


def test_a_list_of_dicts_is_read_by_key():
    records = [{"a": 1, "in": {"x": 2}}, {"b": "w", "a": 2.5}, {"a": pd.NA, 7: np.float32(3)}]
    assert read(records) == {
        "a": [1, 2.5, None],
        "in.x": [2, None, None],
        "b": [None, "w", None],
        "7": [None, None, 3],
    }


def test_json_lines(saved):
    text = '// export\n{"a": 1, "in": {"x": "2"}}\n\n{"b": "w", "a": 2.5}\n'
    assert read(saved(text)) == {"a": [1, 2.5], "in.x": [2, None], "b": [None, "w"]}
    assert "line 5 is not a JSON object" in str(refusal(saved(text + '{"a": \n')))
    assert "line 5, column a" in str(refusal(saved(text + '{"a": "many"}\n')))


def test_sparse_keys_read_as_their_dense_table(saved, monkeypatch):
    monkeypatch.setattr("site_node.tables.frames.records.BATCH_CELLS", 200)
    random = np.random.default_rng(0)
    records = [{f"k{key}": random.normal() for key in random.choice(40, 3)} for _ in range(300)]
    records += [{"word": word} for word in ("a", "b", "c")] + records[:99] + [{"word": 7}, {"word": None}]
    path = saved("".join(json.dumps(each) + "\n" for each in records))
    for options in ({}, {"missing": (str(min(records[5].values())),)}, {"text": ("k3",)}):
        assert read(path, **options) == read(records, **options) == read(pd.DataFrame(records), **options)
    assert "line 405, column k1" in str(refusal(saved(path.read_text() + '{"k1": 1e301}\n')))


def test_a_json_list(saved):
    text = '[\n {"a": 1, "in": {"x": 2}},\n {"a": null}\n]'
    assert read(saved(text)) == read(saved(text.replace("\n", ""))) == {"a": [1, None], "in.x": [2, None]}
    assert "line 3 is not valid JSON" in str(refusal(saved(text.replace("null", "nil"))))


def test_slow_libraries_load_only_where_needed(saved, tmp_path):
    parquet.write_table(pa.table(COLUMNS), tmp_path / "t.parquet")
    script = """if True:
        import sys
        from site_node.tables.read import TableOptions, read_table
        for source in [[[1.0]], *sys.argv[1:]]:
            read_table(source, TableOptions())
            print(*sorted({"pandas", "polars", "pyarrow", "charset_normalizer", "numba"} & set(sys.modules)))
    """
    paths = [saved("a\n1\n"), saved("a,b\n" + "1,x\n?,y\n" * 40_000, "big.csv")]
    done = subprocess.run([sys.executable, "-c", script, *paths, tmp_path / "t.parquet"], capture_output=True)
    assert done.stdout.decode().splitlines() == ["", "", "pyarrow", "pyarrow"], done.stderr


def test_site_names():
    paths = ["in/north.CSV.gz", "va.data", "st.louis.xlsx", "sat.trn", "2024.01"]
    assert list(map(site_name, paths)) == ["north", "va", "st.louis", "sat.trn", "2024.01"]
