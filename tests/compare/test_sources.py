"""`compare` gives the same findings from files, one table, release files, daemons and Spark."""

import csv
import json

import pandas as pd
import pytest

import farflung
from protocol.codec import encode
from site_node.stand_in.release_file import write_release
from tests.compare.trials import changed, fahrenheit, named, published, trial
from tests.daemons import start_cluster
from tests.spark_support import MASTER, on_spark, spark_session

TABLES = changed(trial(sites=3), temperature=fahrenheit)
FOUND = ("west", "temperature", "unit")


@pytest.fixture
def files(tmp_path):
    for name, table in TABLES.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    return [tmp_path / f"{name}.csv" for name in TABLES]


def test_the_command_prints_and_saves_the_findings(command, files, tmp_path):
    printed = command("compare", *files, "-o", "found.csv", "--report", "found.html").stdout
    (finding,) = farflung.compare(TABLES).findings
    assert printed.splitlines() == [
        "1 finding at 1 of 3 sites. Compared 13 columns of 1,200 rows at 3 sites.",
        f"  {finding}",
    ]
    with open(tmp_path / "found.csv", encoding="utf-8-sig") as file:
        assert list(csv.DictReader(file)) == [finding.as_dict() | {"other_columns": ""}]
    assert finding.text in (tmp_path / "found.html").read_text()


def test_one_table_with_a_site_column(command, tmp_path):
    pd.concat(TABLES, names=["centre"]).reset_index(0).to_csv(tmp_path / "trial.csv", index=False)
    found = json.loads(command("compare", "trial.csv", "--site", "centre", "--json").stdout)
    assert found["findings"] == [each.as_dict() for each in farflung.compare(TABLES).findings]
    assert {each["site"]: each["rows"] for each in found["sites"]} == dict.fromkeys(TABLES, 400)


def test_release_files_beside_a_table(files, tmp_path):
    write_release(tmp_path / "west.release", published("west", TABLES["west"], epsilon=8))
    result = farflung.compare([*files[:2], tmp_path / "west.release"])
    assert named(result)[0] == FOUND
    assert [each["published"] for each in result.site_records()] == [None, None, "2030-01-01"]


@pytest.mark.slow
def test_daemons_need_no_consent_and_spend_nothing_more(files, tmp_path):
    with start_cluster(tmp_path / "cluster", files, allow_rows=0) as cluster, cluster.connect() as sites:
        first = farflung.compare(sites)
        again = farflung.compare(sites)
        model = farflung.fit(sites)
    assert named(first)[0] == FOUND
    assert again.findings == first.findings
    assert list(map(encode, again.releases.values())) == list(map(encode, first.releases.values()))
    assert not any(each.rows for each in first.traffic.values())
    assert any("west, temperature" in each for each in model.remarks())


@on_spark
def test_spark_gives_the_findings_of_files(files):
    spark_session()
    on_files = farflung.compare(files)
    assert named(on_files) == [FOUND]
    assert farflung.compare(files, spark=MASTER).as_dict() == on_files.as_dict()
