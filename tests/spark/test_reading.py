"""A source on Spark holds the rows that the embedded reader finds, however it is split, or is refused."""

import gzip
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import farflung
from farflung.api.sources import as_sites
from farflung.backends.spark import describe, fit, reading
from protocol.messages.columns import Describe, TableOptions
from site_node.tables.read import read_chunks, read_table
from tests.spark_support import MASTER, on_spark, spark_session

pytestmark = on_spark
slow = pytest.mark.slow
ROWS = 1500


@pytest.fixture(autouse=True)
def session():
    return spark_session()


@pytest.fixture
def splits(session, monkeypatch):
    """Files of a few kilobytes count as large."""
    monkeypatch.setattr(reading, "WHOLE_BYTES", 1000)
    monkeypatch.setattr(reading, "HEAD_BYTES", 4000)
    session.conf.set("spark.sql.files.maxPartitionBytes", 10_000)
    yield
    session.conf.unset("spark.sql.files.maxPartitionBytes")


def records(count=ROWS):
    random = np.random.default_rng(0)
    towns = random.choice(["Köln", "köln", "Graz", "Bern", ""], count).tolist()
    sizes, codes = random.normal(size=count).round(3).tolist(), random.permutation(9 * count)[:count].tolist()
    return {"seq": list(range(count)), "size": sizes, "town": towns, "code": codes}


def lines(separator=",", header=True, decimal="."):
    table = records()
    rows = [list(table)] * header + list(zip(*table.values(), strict=True))
    return [separator.join(str(cell).replace(".", decimal) for cell in row) + "\n" for row in rows]


def cells(table):
    texts = {name: list(map(text.cell, range(len(table)))) for name, text in table.texts.items()}
    return table.names, table.numbers.astype(str).tolist(), texts


def on_executors(source, **options):
    """The table as Spark reads it, and how many partitions hold it."""
    with as_sites({"site": source}, spark=MASTER) as sites, sites.job() as job:
        table = job.read("site", partial(read_chunks, options=TableOptions(**options)))
        return cells(table.gather(np.arange(table.rows)).table), len(set(table.partitions))


def embedded(source, **options):
    return cells(read_table(source, TableOptions(**options)))


def described(sources, job="top", **arguments):
    with as_sites({"site": sources}, **arguments) as sites, sites.job() as running:
        return running.ask_all(Describe(job=job, site=0, options=TableOptions()))["site"]


SAVED = {
    "semicolons": lambda: (
        "".join(["Export\n\n", *lines(";", decimal=",")]).replace("\n", "\r\n").encode("cp1252")
    ),
    "no header": lambda: "".join(lines(header=False)).encode("utf-8-sig"),
    "blank lines": lambda: "\n".join(lines("\t")).rstrip().encode(),
}


@pytest.mark.parametrize("how", ["semicolons", *(pytest.param(how, marks=slow) for how in list(SAVED)[1:])])
def test_a_split_file_reads_as_the_whole(tmp_path, splits, how):
    path = tmp_path / "a [1], {b} 5%.csv"
    path.write_bytes(SAVED[how]())
    found, partitions = on_executors(path)
    assert found == embedded(path)
    assert len(found[1]) == ROWS and partitions >= 3


@slow
@pytest.mark.parametrize(
    "name, pack", [("t.csv.gz", gzip.compress), ("t.csv", lambda b: b.decode().encode("utf-16"))]
)
def test_large_files_that_cannot_be_split(tmp_path, splits, name, pack):
    (tmp_path / name).write_bytes(pack("".join(lines()).encode()))
    assert on_executors((tmp_path / name).as_uri()) == (embedded(tmp_path / name), 1)


@slow
def test_a_folder_of_parquet_and_csv_is_in_name_order(tmp_path, splits):
    table, folder = pa.table(records()), tmp_path / "a [1], b"
    (folder / "deep").mkdir(parents=True)
    parquet.write_table(table[:1000], folder / "a 1.parquet", row_group_size=200)
    (folder / "b.csv").write_text("".join(lines()[:1] + lines()[1001:1020]))
    parquet.write_table(table[1019:], folder / "deep" / "c.parquet")
    found, partitions = on_executors(folder)
    assert found == embedded(table) and partitions >= 3


@slow
def test_a_split_parquet_file_keeps_what_pandas_noted(tmp_path, splits):
    frame = pa.table(records()).to_pandas().assign(ward=np.arange(ROWS) % 3 + 101)
    frame = frame.astype({"ward": "category"}).set_index(["code", "seq"])
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=200)
    found, partitions = on_executors(tmp_path / "t.parquet")
    assert found == embedded(frame) and found[0] == ("size", "town", "ward") and partitions > 1


def test_a_spark_frame_is_named_where_it_cannot_serve(session):
    with pytest.raises(farflung.InputError, match="Spark DataFrame serves only"):
        farflung.evaluate(session.range(5), "id")


def test_a_folder_or_glob_is_one_site(tmp_path):
    header, *rows = lines()
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "part-0.csv").write_text("".join([header, *rows[:700]]))
    (tmp_path / "part-1.csv").touch()
    turned = (",".join(line.strip().split(",")[::-1]) + "\n" for line in [header.upper(), *rows[700:]])
    (tmp_path / "part-2, [x].csv").write_text("".join(turned))
    expected = embedded(pa.table(records()))
    assert on_executors(tmp_path)[0] == on_executors(f"{tmp_path.as_uri()}/part-*.csv")[0] == expected


@slow
def test_a_data_frame_brings_its_session(session):
    table = pa.table(records()).rename_columns(["seq", "size.cm", "town", "code"])
    frame = session.createDataFrame(table).repartitionByRange(3, "seq").sortWithinPartitions("seq")
    sources = [
        {"a": frame, "b": frame.limit(0), "c": table[:50]},
        {"a": table, "b": table[:0], "c": table[:50]},
    ]
    found, expected = (farflung.top(each, k=5, id="code") for each in sources)
    assert (found.outliers, found.agreement) == (expected.outliers, expected.agreement)
    assert session.range(3).count() == 3
    assert not session.sparkContext._jsc.getPersistentRDDs()


@slow
@pytest.mark.parametrize("zone", ["Z", "GMT+8"])
def test_time_zones_that_only_java_knows(session, tmp_path, splits, zone):
    """As the session's zone, and as a large Parquet file's."""
    table = pa.table(records())
    instants = pa.array(np.arange(ROWS) * 3_600_000_000, pa.timestamp("us", zone))
    parquet.write_table(table.append_column("seen", instants), path := tmp_path / "t.parquet")
    session.conf.set("spark.sql.session.timeZone", zone)
    try:
        sources = [path, session.read.parquet(str(path))]
        found = [farflung.top({"site": each}, spark=MASTER, id="seen").outliers for each in sources]
    finally:
        session.conf.unset("spark.sql.session.timeZone")
    assert found == [farflung.top({"site": path}, id="seen").outliers] * 2
    assert [each.row for each in found[0]] == [each.row for each in farflung.top(table).outliers]


@slow
def test_a_split_table_is_described_as_the_whole(tmp_path, splits):
    """The counter is one only over all splits, and the town's spellings are counted together."""
    (path := tmp_path / "t.csv").write_text("".join(lines()))
    found, expected = described(path, spark=MASTER), described(path)
    assert ROWS > describe._HEAD and [each.looks_like for each in found.columns] == [
        "counter",
        None,
        None,
        "id",
    ]
    for column, wanted in zip(found.columns, expected.columns, strict=True):
        assert (column.mean, column.deviation) == pytest.approx((wanted.mean, wanted.deviation), rel=1e-12)
        assert column.model_copy(update={"mean": wanted.mean, "deviation": wanted.deviation}) == wanted


@slow
@pytest.mark.parametrize("fault", ["1400,oops,Graz,1\n", "1400,1\n"])
def test_an_error_in_a_later_split_names_the_true_line(tmp_path, splits, fault):
    (path := tmp_path / "t.csv").write_text("".join([*lines()[:1400], fault, *lines()[1400:]]))
    with pytest.raises(farflung.InputError, match=r"t\.csv: line 1401\b"):
        on_executors(path)


@pytest.mark.parametrize(
    "label, measure, after",
    [
        ("Total", sum, ""),
        *(pytest.param(*case, marks=slow) for case in [("", sum, "\n\n"), ("Mean", np.mean, ",,x,\n")]),
    ],
)
def test_a_total_under_a_split_file_is_refused_as_it_is_embedded(tmp_path, splits, label, measure, after):
    table = records()
    footer = f"{measure(table['seq'])},,{label},{measure(table['code'])}\n"
    (path := tmp_path / "t.csv").write_text("".join([*lines(), footer, after]))
    with pytest.raises(farflung.InputError, match=f"line {ROWS + 2} is the total or average"):
        embedded(path)
    place = 1 + len(after.split())
    with pytest.raises(
        farflung.InputError, match=rf"row {place} from the end of .*t\.csv is the total or average"
    ):
        on_executors(path)


@slow
def test_a_cell_with_line_breaks_is_never_cut_in_two(tmp_path, splits):
    note = '1,2,"' + "3,4,Graz,5\n" * 1000 + '",6\n'
    (path := tmp_path / "t.csv").write_text("".join([*lines()[:700], note, *lines()[700:]]))
    with pytest.raises(farflung.InputError, match=r"line 701 opens a quote.*multiLine"):
        on_executors(path)


@pytest.mark.parametrize(
    "second, message",
    [("a,c\n1,2\n", "lacks the column 'b'"), ("a,b\n1,red\n", "'b' holds numbers in some parts and text")],
)
def test_files_of_a_folder_must_agree(tmp_path, second, message):
    (tmp_path / "1.csv").write_text("a,b\n1,2\n")
    (tmp_path / "2.csv").write_text(second)
    with pytest.raises(farflung.InputError, match=message):
        on_executors(tmp_path)


@pytest.mark.parametrize("name", ["absent.csv", "*.csv"])
def test_a_missing_file_is_named(tmp_path, name):
    with pytest.raises(farflung.InputError, match="there is no such file"):
        on_executors(tmp_path / name)


@slow
def test_a_site_too_large_for_a_task_is_sampled(monkeypatch):
    monkeypatch.setattr(fit, "FIT_CELLS", 4 * 500)
    table = pa.table(records())
    found, whole = farflung.fit(table, spark=MASTER), farflung.fit(table)
    assert found.sites[0].rows == ROWS
    assert [(each.name, each.role) for each in found.agreement.roles] == [
        (each.name, each.role) for each in whole.agreement.roles
    ]
    assert 0.5 < np.corrcoef(found.score(table), whole.score(table))[0, 1] < 0.9999
    assert found.score(pa.table({"size": [0.0, 9.0], "town": ["Graz"] * 2})).round().clip(1, 2).tolist() == [
        1,
        2,
    ]


@pytest.mark.parametrize(("folder", "message"), [("", "exists"), ("file/scores", "Cannot write .*scores")])
def test_scores_need_a_new_folder_that_can_be_made(tmp_path, folder, message):
    (tmp_path / "file").touch()
    rows = np.random.default_rng(0).normal(size=(50, 2))
    model = farflung.top(rows, 2, 3, solving_set=True).model
    with pytest.raises(farflung.InputError, match=message):
        farflung.score(model, rows, output=tmp_path / folder, spark=MASTER)
