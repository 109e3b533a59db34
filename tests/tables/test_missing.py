"""`--missing COLUMN=TOKEN`, and `--optional` for a column that a site lacks."""

import numpy as np
import pandas as pd
import pytest

import farflung
from tests.daemons import start_cluster
from tests.spark_support import MASTER, on_spark, spark_session
from tests.tables.contents import read, refusal


@pytest.mark.parametrize("repeats", [1, 2000], ids=["short", "long"])
def test_a_token_serves_only_its_column(repeats, tmp_path):
    (tmp_path / "t.csv").write_text(
        "chol,peak,note,lab\n" + "0,0,0,1\n210,1.5,x,<=5\n0.0,9,none given,3\n" * repeats
    )
    found = read(tmp_path / "t.csv", text=("note",), missing=("CHOL=0", "note=None given", "<=5"))
    assert {name: cells[-3:] for name, cells in found.items()} == {
        "chol": [None, 210, None],
        "peak": [0, 1.5, 9],
        "note": ["0", "x", None],
        "lab": [1, None, 3],
    }
    assert read(np.array([[0, 0], [1, 1]]), missing=("c2=0",)) == {"c1": [0, 1], "c2": [None, 1]}


def test_a_token_for_no_column_is_refused():
    assert "no column 'chl' for --missing" in str(refusal(pd.DataFrame({"chol": [0, 1]}), missing=("chl=0",)))


@pytest.fixture(scope="module")
def sites():
    random = np.random.default_rng(0)
    north, south = (pd.DataFrame(random.normal(5, size=(200, 3)), columns=list("abc")) for _ in range(2))
    return {"north": north.assign(arm=random.choice(["x", "y"], 200)), "south": south.drop(columns="c")}


@pytest.fixture(scope="module")
def blanked(sites):
    return sites | {"south": sites["south"].assign(c=np.nan, arm=np.nan)}


def weights(sources, **options):
    return {(each.site, each.row): each.weight for each in farflung.top(sources, k=5, **options).outliers}


def test_a_model_remembers_its_columns_tokens(sites):
    model = farflung.fit(sites["north"], missing=["a=-99", "arm=x"], ignore="arm")
    row = sites["north"][:1].drop(columns="arm")
    assert model.score(row.assign(a=-99)) == model.score(row.assign(a=np.nan))
    assert model.score(row.assign(b=-99)) > 1


def test_an_optional_column_is_empty_where_it_is_lacking(sites, blanked):
    with pytest.raises(farflung.InputError, match="--optional 'c'"):
        farflung.top(sites)
    assert weights(sites, optional=["c", "arm"]) == weights(blanked)
    scores = farflung.fit(sites, optional=["c", "arm"]).score(sites["south"])
    assert scores.tolist() == farflung.fit(blanked).score(blanked["south"]).tolist()


@on_spark
@pytest.mark.slow
def test_an_optional_column_on_spark(sites, blanked):
    spark_session()
    assert weights(sites, optional=["c", "arm"], spark=MASTER) == pytest.approx(weights(blanked))


@pytest.mark.slow
def test_an_optional_column_at_daemons(sites, blanked, tmp_path):
    for name, frame in sites.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    files = [tmp_path / f"{name}.csv" for name in sites]
    with start_cluster(tmp_path / "cluster", files) as cluster, cluster.connect() as daemons:
        assert weights(daemons, optional=["c", "arm"]) == pytest.approx(weights(blanked))
        model = farflung.fit(daemons, optional=["c", "arm"])
        assert "c" in model.column_names("number")
        assert list(farflung.score(model, daemons).counts) == ["north", "south"]
