"""One table with a site column gives what its sites give as files of their own, with its own row numbers."""

import csv
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import farflung
from protocol.messages.columns import TableOptions
from site_node.tables import batch
from site_node.tables.read import read_table
from site_node.tables.split import Split
from tests.spark_support import MASTER, on_spark, spark_session
from tests.tables.contents import contents

CENTRES = ["2", "10", "NA"]


@pytest.fixture(scope="module")
def trial():
    random, rows = np.random.default_rng(0), 600
    frame = pd.DataFrame(random.normal(size=(rows, 2)).round(3), columns=["a", "b"])
    return frame.assign(
        centre=random.choice(CENTRES, rows),
        arm=random.choice(["x", "y"], rows),
        patient=[f"p{row}" for row in range(rows)],
    )


@pytest.fixture(scope="module")
def apart(trial):
    parts = {name: trial[trial.centre == name] for name in CENTRES}
    return {name: part.drop(columns="centre").reset_index(drop=True) for name, part in parts.items()}


@pytest.fixture
def path(trial, tmp_path):
    trial.to_csv(tmp_path / "trial.csv", index=False)
    return tmp_path / "trial.csv"


def check_top(found, apart):
    expected = farflung.top(apart, k=5, id="patient").outliers
    assert [(each.site, each.id) for each in found] == [(each.site, each.id) for each in expected]
    assert [each.weight for each in found] == pytest.approx([each.weight for each in expected])
    assert [f"p{each.row}" for each in found] == [each.id for each in found]


def check_scores(written, worst, trial):
    rows = sorted((int(each["row"]), each["site"], each["id"]) for each in written)
    assert rows == list(zip(range(len(trial)), trial.centre, trial.patient, strict=True))
    assert worst
    assert [f"p{each.row}" for each in worst] == [each.id for each in worst]
    assert {each.id for each in worst} == {each["id"] for each in written if each["flagged"] == "1"}


@pytest.mark.parametrize("form", ["file", "pandas", "index", "polars", "records"])
def test_top(form, trial, apart, path, monkeypatch):
    monkeypatch.setattr(batch, "BATCH_CELLS", 500)
    source = {
        "file": path,
        "pandas": trial,
        "index": trial.set_index("centre"),
        "polars": pl.from_pandas(trial),
        "records": trial.to_dict("records"),
    }[form]
    result = farflung.top(source, k=5, site="Centre", id="patient")
    assert list(result.agreement.rows) == CENTRES
    check_top(result.outliers, apart)


def test_fit_and_score(trial, apart, path, tmp_path):
    model = farflung.fit(path, site="centre", id="patient")
    assert model.score(trial).tolist() == farflung.fit(apart, id="patient").score(trial).tolist()
    result = farflung.score(model, path, site="centre", n=600, output=tmp_path / "scores.csv")
    check_scores(
        list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())), result.worst, trial
    )


def test_the_command(path, command):
    found = json.loads(command("top", path, "--site", "centre", "--id", "patient", "--json").stdout)
    assert list(found["rows"]) == CENTRES
    assert all(f"p{each['row']}" == each["id"] for each in found["outliers"])


@on_spark
def test_on_spark(trial, apart, path, tmp_path):
    frame = spark_session().createDataFrame(trial)
    check_top(farflung.top(frame, k=5, site="centre", id="patient").outliers, apart)
    model = farflung.fit(path, site="centre", id="patient", spark=MASTER)
    assert [(each.site, each.rows) for each in model.sites] == [(name, len(apart[name])) for name in CENTRES]
    result = farflung.score(model, path, site="centre", n=600, output=tmp_path / "out", spark=MASTER)
    parts = [part.read_text().splitlines() for part in (tmp_path / "out").glob("part-*")]
    check_scores([row for part in parts for row in csv.DictReader(part)], result.worst, trial)
    with pytest.raises(farflung.InputError, match="no column 'center' for --site"):
        farflung.top(path, site="center", spark=MASTER)


def split(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    sites = Split(tmp_path / "t.csv", "site").sites(TableOptions())
    return {name: read_table(rows, TableOptions()) for name, rows in sites.items()}


def test_each_site_has_its_own_units_and_kinds(tmp_path):
    tables = split(tmp_path, "site,mass,x\nNorth,70 kg,1\nwest,150 lb,a\n north ,71 kg,2\nwest,160 lb,b\n")
    assert {name: (contents(table), table.units, table.row_numbers()) for name, table in tables.items()} == {
        "North": ({"mass": [70, 71], "x": [1, 2]}, {"mass": "kg"}, [0, 2]),
        "west": ({"mass": [150, 160], "x": ["a", "b"]}, {"mass": "lb"}, [1, 3]),
    }


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("site,x\na,1\n,2\n", "t.csv: line 3 names no site in column site"),
        ("centre,x\na,1\n", "no column 'site' for --site. The columns are centre, x"),
        ("site,x\n", "no rows to split"),
        ("site,x\n" + "".join(f"s{i},1\n" for i in range(513)), "over 512 values"),
        ("site,x\na,1\nb,2\na,3\nb,4\nTotal,10\n", "line 6 is the total"),
        (
            "site,x\n" + "".join(f"a,{i}\nb,{i}\n" for i in range(40)) + "b,oops\n",
            "site b: line 82, column x",
        ),
    ],
    ids=["blank", "column", "empty", "ids", "total", "stray"],
)
def test_refusals(text, problem, tmp_path):
    with pytest.raises(farflung.InputError, match=problem):
        split(tmp_path, text)


def test_only_one_table_is_split(trial):
    with pytest.raises(farflung.InputError, match="splits one table, and 2 were given"):
        farflung.top([trial, trial], site="centre")


def test_evaluate_trains_each_site_on_its_own_rows(trial):
    odd = np.arange(len(trial)) % 20 == 0
    rows = trial.assign(a=trial.a + 9 * odd, odd=odd, centre=np.where(np.arange(600) < 450, "big", "small"))
    result = farflung.evaluate(rows, "odd", site="centre", id="patient", test_share=0.2)
    sizes = {each.site: each.rows for each in result.model.sites}
    assert sizes == pytest.approx({"big": 360, "small": 120}, abs=20)
    assert "centre" not in result.model.column_names("category")
    assert "2 sites, given split" in result.caption()
