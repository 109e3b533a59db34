"""What a table remembers of how its numbers were written, and reading only some columns."""

import numpy as np
import pandas as pd
import pytest

from protocol.messages.columns import TableOptions
from site_node.tables.read import read_chunks, read_table
from site_node.tables.sampling import take_rows
from tests.tables.contents import contents

PLAIN = TableOptions()
FRAME = pd.DataFrame(
    {
        "age": range(40),
        "weight": [None] * 10 + [f"{70 + i}.5 kg" for i in range(20)] + [None] * 10,
        "fee": [f"${i}" for i in range(40)],
    }
)


@pytest.mark.parametrize("form", ["csv", "parquet", "excel", "frame"])
@pytest.mark.usefixtures("each_path")
def test_units_are_remembered(form, tmp_path):
    source = FRAME if form == "frame" else tmp_path / "t.xlsx"
    if form != "frame":
        getattr(FRAME, f"to_{form}")(source, index=False)
    table = read_table(source, PLAIN)
    assert table.units == take_rows(table, slice(3)).units == {"weight": "kg", "fee": "$"}
    assert table.decimal == "."
    assert table.narrowed(["age", "fee"]).units == {"fee": "$"}
    assert list(read_chunks(source, PLAIN))[-1].units == table.units


@pytest.mark.parametrize(
    ("text", "stated", "mark"),
    [
        ("a;b\n1,5;2\n", None, ","),
        ("a,b\n1.5,2\n", None, "."),
        ("a,b\n1,2\n", None, None),
        ("a;b\n1,234;2\n", ",", ","),
        ("a;b\n" + "1;2\n" * 300 + "1,5;2\n", None, ","),
    ],
)
@pytest.mark.usefixtures("each_path")
def test_the_decimal_mark_is_remembered(saved, text, stated, mark):
    assert read_table(saved(text), TableOptions(decimal=stated)).decimal == mark


@pytest.mark.usefixtures("each_path")
def test_only_the_named_columns_are_read(saved):
    path = saved("key,a,new\n" + "".join(f"k{i},{i},{'oops' if i == 50 else i}\n" for i in range(60)))
    table = read_table(path, TableOptions(id="key"), only=["A"])
    assert (contents(table), table.ignored) == ({"a": list(range(60))}, ("new",))
    assert table.ids.cell(50) == "k50"
    assert contents(read_table(np.array([[1, np.inf]]), PLAIN, only=["c1"])) == {"c1": [1]}
