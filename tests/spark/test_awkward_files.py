"""What the readers make of awkward cells and margins holds for a file that Spark has split."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import farflung
from tests.spark.test_reading import embedded, on_executors, session, splits  # noqa: F401 (fixtures)
from tests.spark_support import on_spark

pytestmark = [on_spark, pytest.mark.slow, pytest.mark.usefixtures("splits")]

VALUES = np.random.default_rng(0).lognormal(size=(1500, 3)).round(2)


def test_cells_margins_and_options(tmp_path, caplog):
    picks = ["1", "3", "1,3"]
    rows = [
        f"{'<0.5' if a < 0.5 else a};{b:.2f} {'DC'[row % 2]}R;{picks[row % 3]};Łódź;;{',' * (row % 3)}\n"
        for row, (a, b, _) in enumerate(VALUES)
    ]
    top = ["7;8;9;1\n", "b;B;picks;town;;,,\n", "mg;EUR;any;name\n"]
    text = "".join(
        [*top, *rows[:900], "# second; batch; of; rows; a; b\n", *rows[900:], "end\n;;;,,\nof file\n"]
    )
    (path := tmp_path / "t.csv").write_text(text, "cp1250")
    options = {"skip_lines": 1, "header_rows": 2, "footer_rows": 2, "encoding": "cp1250", "negative": "CR"}
    found, partitions = on_executors(path, **options)
    assert f"'b' has {(VALUES[:, 0] < 0.5).sum()} cells with < or >" in caplog.text
    assert found == embedded(path, **options) and partitions >= 3
    assert found[0] == ("b", "B (2)", "picks", "town") and len(found[1]) == len(VALUES)


def test_a_row_of_maxima(tmp_path):
    rows = [",".join(map(str, row)) + "\n" for row in [*VALUES, VALUES.max(axis=0)]]
    (path := tmp_path / "t.csv").write_text("".join(["a,b,c\n", *rows]))
    with pytest.raises(farflung.InputError, match=r"row 1 from the end .* is the maximum"):
        on_executors(path)
    assert [len(on_executors(path, footer_rows=count)[0][1]) for count in (0, 1)] == [1501, 1500]


def test_a_flipped_bit_in_parquet(tmp_path):
    path, values = tmp_path / "t.parquet", np.arange(1500) + 0.5
    table = pa.table({"x": values})
    parquet.write_table(table, path, compression=None, use_dictionary=False, write_page_checksum=True)
    content = bytearray(path.read_bytes())
    content[content.index(values[50:52].tobytes()) + 6] ^= 1
    path.write_bytes(content)
    with pytest.raises(farflung.FarflungError, match=r"t\.parquet: .*checksum"):
        on_executors(path)


@pytest.mark.parametrize("zone", ["Z", "GMT+8"])
def test_a_session_in_a_time_zone_that_only_java_names(session, zone):  # noqa: F811
    session.conf.set("spark.sql.session.timeZone", zone)
    try:
        frame = session.range(60).selectExpr("id / 7 AS x", "timestamp_seconds(id * 86400) AS seen")
        roles = farflung.top(frame, k=3).agreement.roles
    finally:
        session.conf.unset("spark.sql.session.timeZone")
    assert [(each.name, each.role) for each in roles] == [("x", "number"), ("seen", "label")]
