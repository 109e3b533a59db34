"""Binary files that are damaged, change under the reader, or hold what Python cannot."""

import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import farflung
from protocol.messages.columns import TableOptions
from site_node.tables.read import read_table
from tests.tables.contents import ids, read, refusal


def test_a_flipped_bit_fails_parquets_checksum(tmp_path):
    path, values = tmp_path / "t.parquet", np.arange(100.0) + 0.5
    parquet.write_table(
        pa.table({"x": values}), path, compression=None, use_dictionary=False, write_page_checksum=True
    )
    assert read(path) == {"x": values.tolist()}
    content = bytearray(path.read_bytes())
    content[content.index(values[50:52].tobytes()) + 6] ^= 1
    path.write_bytes(content)
    assert "damaged" in str(refusal(path))


SHRINKS = """
import sys
from protocol.errors import InputError
from site_node.tables.read import TableOptions, read_chunks
try:
    for chunk in read_chunks(sys.argv[1], TableOptions()):
        open(sys.argv[1], "wb").close()
except InputError as error:
    print(error)
"""


@pytest.mark.parametrize("order", "CF")
def test_an_npy_file_that_is_overwritten_during_a_read(tmp_path, order):
    """In a process of its own, since a mapped file would end it with SIGBUS."""
    np.save(tmp_path / "t.npy", np.ones((600_000, 4), np.int8, order))
    done = subprocess.run([sys.executable, "-c", SHRINKS, tmp_path / "t.npy"], capture_output=True, text=True)
    assert done.returncode == 0 and "cut short" in done.stdout, done.stderr


def test_a_table_outlives_its_npy_file(tmp_path):
    np.save(tmp_path / "t.npy", np.ones((9, 2)))
    table = read_table(tmp_path / "t.npy", TableOptions())
    np.save(tmp_path / "t.npy", np.zeros((9, 2)))
    assert table.numbers.all()


@pytest.mark.parametrize("zone", ["Z", "GMT+8", "UTC+05:30", "+08:00", "Europe/Berlin", "PST"])
def test_time_zones_as_java_names_them(tmp_path, zone):
    moments = pa.array([0, None], pa.int64()).cast(pa.timestamp("us", zone))
    table = pa.table({"at": moments, "in": pa.StructArray.from_arrays([moments], ["at"]), "x": [1, 2]})
    parquet.write_table(table, tmp_path / "t.parquet")
    for source in (table, tmp_path / "t.parquet"):
        texts = read_table(source, TableOptions()).texts
        for text in (texts["at"], texts["in.at"]):
            assert text.is_date and text.cell(0).startswith("1970-01-01") and text.cell(1) is None


def test_a_list_of_times_in_such_a_zone_is_named():
    moments = pa.array([0, 1]).cast(pa.timestamp("us", "GMT+8"))
    table = pa.table({"all": pa.ListArray.from_arrays([0, 1, 2], moments), "x": [1, 2]})
    assert "column all holds values that cannot be read" in str(refusal(table))
    assert read(table, ignore=("all",)) == {"x": [1, 2]}


@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_both_forms_of_arrow_file(tmp_path, writer):
    table = pa.table({"x": [1.5, None, 3], "k": ["a", "b", None]})
    with writer(path := tmp_path / "t.arrows", table.schema) as file:
        file.write_table(table, max_chunksize=2)
    assert read(path) == table.to_pydict()
    path.write_bytes(path.read_bytes()[:-30])
    assert "cut short" in str(refusal(path))


@pytest.mark.parametrize("part", [slice(5, 9), slice(None, None, 2), slice(None, None, -1), slice(3, 4)])
def test_a_sliced_frame_keeps_its_ids(tmp_path, part):
    frame = pd.DataFrame({"x": np.arange(10.0)})[part]
    frame.to_parquet(tmp_path / "t.parquet")
    assert ids(tmp_path / "t.parquet") == ids(frame) == list(map(str, range(10)[part]))


def test_half_an_emoji_is_printed_and_saved(saved, command, tmp_path):
    rows = [f'{{"id": "r{row}\\ud83d", "k\\udc00": "cut\\ud83d", "x": {row**3}.5}}\n' for row in range(60)]
    path = saved("".join(rows), "t.jsonl")
    assert read(path)["k\\udc00"][0] == "cut\\ud83d"
    assert read(pd.DataFrame({"k": ["cut\ud83d"]}, dtype=object)) == {"k": ["cut\\ud83d"]}
    assert "r59\\ud83d" in command("top", path, "--id", "id", "-o", "o.csv", "--report", "r.html").stdout
    assert "line 61, column x" in str(refusal(saved("".join(rows) + '{"x": "\\ud83d"}\n'))).encode().decode()


@pytest.mark.parametrize("form", ["[h]:mm:ss", "yyyy-mm-dd", "h:mm"])
@pytest.mark.parametrize("days", [1e10, -1e10, 1e15, 1e300])
def test_a_huge_excel_duration_or_date(tmp_path, form, days):
    book = openpyxl.Workbook()
    for row in [["x", "took"], [1, 1.5], [2, days], [3, 2.5]]:
        book.active.append(row)
    for cell in book.active["B"]:
        cell.number_format = form
    book.save(tmp_path / "t.xlsx")
    if form == "[h]:mm:ss":
        assert "sheet row 3 has a duration" in str(refusal(tmp_path / "t.xlsx"))
    else:
        assert read(tmp_path / "t.xlsx")["x"] == [1, 2, 3]


def test_arrow_times_past_pythons_range():
    far = pa.array([2**62, 0])
    table = pa.table({"took": far.cast(pa.duration("s")), "at": far.cast(pa.timestamp("us")), "x": [1, 2]})
    assert read(table)["x"] == [1, 2]


def test_the_estimators_take_a_masked_cell_as_missing():
    rows = np.random.default_rng(0).normal(size=(300, 3))
    rows[50:53, 1] = -9999
    masked = np.ma.masked_equal(rows, -9999)
    gaps = masked.filled(np.nan)
    one, other = (farflung.FederatedDetector().fit(each).score_samples(each) for each in (masked, gaps))
    assert one.tolist() == other.tolist()
    one, other = (farflung.SolvingSetDetector().fit_predict(each) for each in (masked, gaps))
    assert one.tolist() == other.tolist()
