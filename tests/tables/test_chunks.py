import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from protocol.errors import InputError
from protocol.messages.columns import TableOptions
from site_node.tables.formats import files
from site_node.tables.read import read_chunks
from tests.tables.contents import contents, read, refusal


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 2000)
    monkeypatch.setattr("site_node.tables.batch.BATCH_CELLS", 200)


def chunks(source, **known):
    return [contents(chunk) for chunk in read_chunks(source, TableOptions(), **known)]


@pytest.mark.parametrize("form", ["csv", "csv.gz", "jsonl", "parquet", "npy"])
def test_chunks_hold_the_rows_in_order(form, tmp_path):
    columns = {"c1": [i / 4 for i in range(900)], "c2": [None] * 500 + ["x", "y", "7"] * 100 + ["7"] * 100}
    frame, path = pd.DataFrame(columns), tmp_path / f"t.{form}"
    if form == "npy":
        np.save(path, columns["c1"])
        del columns["c2"]
    elif form == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{form.removesuffix('.gz')}")(path, index=False)
    parts = chunks(path, numbers=["C1"], texts=["c2"])
    assert len(parts) > 2
    assert {name: [cell for part in parts for cell in part[name]] for name in columns} == columns
    assert read(path) == columns


def test_a_model_s_columns_settle_kinds_and_the_header(saved):
    assert chunks(saved("a,b\n01,2\n"), numbers=["b"], texts=["A"]) == [{"a": ["01"], "b": [2]}]
    assert chunks(saved("x,y\n"), texts=["c1", "c2"]) == [{"c1": ["x"], "c2": ["y"]}]
    assert chunks(saved("x,y\n"), texts=["x", "y"]) == [{"x": [], "y": []}]
    assert chunks(saved("5,9\n1,2\n"), numbers=["5", "9"]) == [{"5": [1], "9": [2]}]
    assert chunks(saved("1,\n"), numbers=["c1", "c2"]) == [{"c1": [1], "c2": [None]}]
    assert chunks(saved(""), numbers=["a"]) == [{}]
    with pytest.raises(InputError, match="line 2, column a"):
        chunks(saved("a,b\nword,2\n"), numbers=["a", "b"])


def test_faults_outside_a_model_s_columns_do_not_matter(saved):
    assert chunks(saved("a,b\n1,2\n2,3\n4,x\n"), numbers=["a"])[0]["a"] == [1, 2, 4]


def test_a_key_that_appears_late_is_missing_until_then(saved):
    start = '{"a": 1}\n' * 500
    parts = chunks(saved(start + '{"b": 2}\n'), numbers=["a", "b"])
    assert [cell for part in parts for cell in part["b"]] == [None] * 500 + [2]
    assert "b" not in chunks(saved(start), numbers=["a", "b"])[-1]


def test_numbers_after_a_long_run_of_one_word_are_not_read_as_text(saved):
    text = "a,b\n" + "1,pending\n" * 900 + "".join(f"1,{i}.5\n" for i in range(900))
    assert "line 2, column b: 'pending'" in str(refusal(saved(text)))


def test_a_unit_that_changes_between_chunks_is_refused(saved):
    for first, second in (("5 kg", "5 lb"), ("5 kg", "5555"), ("5555", "555%")):
        text = "a,bbbbbbb\n" + f"1234,{first}\n" * 399 + f"1234,{second}\n" * 400  # line 401 begins a block
        with pytest.raises(InputError, match="line 401"):
            chunks(saved(text))
    rows = [f"1,{i} {'kg' if i < 600 else 'lb'}\n" for i in range(900)]
    assert "line 602" in str(refusal(saved("a,b\n" + "".join(rows))))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["01", "02", "-", "X", "Y"], ["01", "02", "-", "X", "Y"]),
        ([*map(str, range(40)), *(f"K{i}" for i in range(20))], None),
        (["1", "2", "3", "5more"], None),
        (["true", "false", "maybe", "never"], None),
        (["None"] * 20 + [f"{i}.5" for i in range(20)], [None] * 20 + [i + 0.5 for i in range(20)]),
        (["1,234", "2,500", "1,234,567"], [1234, 2500, 1234567]),
    ],
)
@pytest.mark.usefixtures("each_path")
def test_the_order_of_rows_does_not_matter(saved, cells, expected):
    values = dict(zip(cells, expected or cells, strict=True))
    rows = [cell for cell in cells for _ in range(1200 // len(cells))]
    for order in (rows, rows[::-1], np.random.default_rng(0).permutation(rows).tolist()):
        path = saved("a\tb\n" + "".join(f"1\t{cell}\n" for cell in order))
        assert read(path)["b"] == read(pd.DataFrame({"a": 1, "b": order}))["b"] == [values[c] for c in order]


def test_a_few_words_among_numbers_are_refused_wherever_they_stand(saved):
    words, numbers = [f"1,{word}\n" for word in "wxyz" * 150], [f"1,{i}\n" for i in range(5000)]
    assert "line 2, column b" in str(
        refusal(saved("".join(["a,b\n", *words, *numbers]), "t.csv"), header=True)
    )
    assert "line 5002, column b" in str(refusal(saved("".join(["a,b\n", *numbers, *words]))))


def test_a_whole_number_is_one_category_however_it_is_written(saved):
    path = saved("k;z\n1.0;20\n2.0;20.0\n3.0;20,00\n4.0;020\n5.0;020.0\n6.0;20.000\n7.0;2.10\n")
    expected, keys = ["20", "20", "20", "020", "020.0", "20.000", "2.10"], [f"{i}.0" for i in range(1, 8)]
    assert read(path, text=("z",), id="k") == {"z": expected}
    assert read([["1.0"], ["1"], ["X"], ["Y"]] * 5)["c1"][:4] == ["1", "1", "X", "Y"]
    for options, usual in ((TableOptions(id="k"), None), (TableOptions(), "K")):
        [table] = read_chunks(path, options, texts=["z"], usual=TableOptions(id=usual))
        assert contents(table) == {"z": expected} and list(table.ids.levels) == keys
    assert next(read_chunks(path, TableOptions(), texts=["z"], usual=TableOptions(id="absent"))).ids is None


def test_memory_does_not_grow_with_the_file(saved):
    def peak(rows):
        path = saved(gzip.compress(b"a,b\n" + b"".join(b"%d.5,k%d\n" % (i, i) for i in range(rows))))
        tracemalloc.start()
        assert sum(map(len, read_chunks(path, TableOptions()))) == rows
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak(20_000) < 1.5 * peak(2000)
