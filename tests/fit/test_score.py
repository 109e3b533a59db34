import csv
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import farflung
from protocol.messages.columns import TableOptions
from site_node.tables.read import read_table
from site_node.worklists.writer import write_worklist


def patients(count, seed=0):
    random = np.random.default_rng(seed)
    height = random.normal(170, 10, count)
    return pd.DataFrame(
        {
            "patient": [f"p{seed}-{row}" for row in range(count)],
            "height": height.round(1),
            "weight": (height - 100 + random.normal(0, 3, count)).round(1),
            "pulse": random.normal(70, 8, count).round(1),
            "ward": random.choice(["east", "west"], count),
        }
    )


@pytest.fixture(scope="module", params=["neighbours", "vote", "solving set"])
def model(request):
    sites, options = [patients(800, 1), patients(800, 2)], {"id": "patient", "missing": "-999"}
    if request.param == "solving set":
        return farflung.top(sites, k=10, solving_set=True, **options).model
    return farflung.fit(sites, combine=request.param, alert_rate=0.01, **options)


@pytest.fixture(scope="module")
def default():
    return farflung.fit([patients(800, 1), patients(800, 2)], id="patient")


def lines(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_corrupted_cell_and_a_mistyped_category_are_named_first(model):
    table = patients(300)
    table.loc[5, "pulse"], table.loc[9, "ward"] = 700, "eats"
    worst = {each.row: each for each in farflung.score(model, {"north": table}, n=2).worst}
    pulse, ward = worst[5].reasons[0], worst[9].reasons[0]
    assert (worst[5].site, worst[5].id, pulse.column, pulse.value) == ("north", "p0-5", "pulse", 700)
    assert 55 < pulse.usual < 95
    assert (ward.column, ward.value) == ("ward", "eats")
    assert ward.usual in ("east", "west")


def test_a_broken_correlation_is_found_and_blamed(default):
    table = patients(300)
    table.loc[5, ["height", "weight"]] = 155, 85  # each is ordinary alone
    (worst,) = farflung.score(default, table, n=1).worst
    assert worst.row == 5
    (reason,) = worst.reasons  # repairing either cell mends the row
    assert (reason.column, reason.usual > reason.value) in [("height", True), ("weight", False)]


def test_a_saved_model_scores_alike_and_remembers_missing_tokens(model, tmp_path):
    model.save(tmp_path / "model.ffm")
    loaded, table = farflung.load(tmp_path / "model.ffm"), patients(50)
    assert (loaded.records(), loaded.caption()) == (model.records(), model.caption())
    assert np.array_equal(loaded.score(table.assign(pulse=-999)), model.score(table.assign(pulse=np.nan)))


def test_only_the_models_columns_are_needed(model):
    table = patients(50)
    other = table.drop(columns="patient").assign(note="new").iloc[:, ::-1].rename(columns=str.upper)
    assert np.array_equal(model.score(other), model.score(table))
    assert model.score(table[:0]).shape == (0,)
    with pytest.raises(farflung.InputError, match=r"lacks.*'pulse'"):
        model.score(table.drop(columns="pulse"))


def test_an_array_needs_the_same_columns():
    rows = np.random.default_rng(0).normal(size=(100, 4))
    model = farflung.fit(rows[:, :3])
    for width, message in ((2, "lacks"), (4, "4 columns")):
        with pytest.raises(farflung.InputError, match=message):
            model.score(rows[:, :width])
    assert np.array_equal(farflung.fit(rows, ignore="c4").score(rows), model.score(rows[:, :3]))


@pytest.mark.parametrize("weight", ["sum", "mean", "kth"])
def test_a_solving_set_scores_by_its_definition(weight):
    rows, new = np.random.default_rng(0).standard_t(4, (2, 400, 3))
    result = farflung.top(rows, n=5, k=4, weight=weight, scale="none", solving_set=True)
    stored = result.model.stored
    centre = [column.centre for column in stored.space.columns]
    nearest = np.sort(cdist(new - centre, stored.points))[:, :4]
    expected = {"sum": nearest.sum(axis=1), "mean": nearest.mean(axis=1), "kth": nearest[:, -1]}[weight]
    assert result.model.score(new) == pytest.approx(expected / stored.level)
    assert set(np.flatnonzero(result.model.score(rows) > 1)) == {each.row for each in result.outliers}


def test_output_lists_every_row_of_a_file_read_in_chunks(default, tmp_path):
    table = pd.concat([patients(1_000)] * 120, ignore_index=True).assign(padding="x" * 150)
    table.loc[119_999, ["patient", "pulse"]] = "=1+1", 900
    table.to_csv(tmp_path / "big.csv", index=False)
    assert len(list(default.chunks(tmp_path / "big.csv", TableOptions()))) > 1
    result = farflung.score(default, tmp_path / "big.csv", n=3, output=tmp_path / "out.csv")
    written, expected = pd.read_csv(tmp_path / "out.csv"), default.score(table)
    assert np.array_equal(written.row, table.index)
    assert np.allclose(written.score, expected, rtol=1e-14, atol=0)
    assert np.array_equal(written.flagged, expected > 1)
    assert np.array_equal(written.reasons.notna(), expected > 1)
    assert written.id.iloc[-1] == "'=1+1"
    assert [each.row for each in result.worst] == np.argsort(-expected, kind="stable")[:3].tolist()
    assert (result.counts["big"].rows, result.counts["big"].flagged) == (120_000, (expected > 1).sum())


def test_scoring_holds_only_a_block_of_points():
    rows = np.random.default_rng(0).normal(size=(200_000, 50))
    model = farflung.fit(rows[:300], groups=2)
    tracemalloc.start()
    model.score(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2


def test_a_failed_run_leaves_the_old_output(default, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(farflung.InputError, match="lacks"):
        farflung.score(default, [patients(9), patients(9)[["pulse"]]], output=tmp_path / "out.csv")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


@pytest.mark.parametrize(("flagged", "ordinary"), [(12, 30), (0, 30), (3, 0)])
def test_a_site_keeps_its_worklist(default, tmp_path, flagged, ordinary):
    table = patients(flagged + ordinary).assign(height=170, weight=70, pulse=70)
    table["ward"] = table.ward[0]
    table.loc[: flagged - 1, "pulse"] = 500 + np.arange(flagged)
    rows = read_table(table, TableOptions(id="patient"))
    scores, name = write_worklist(rows, default.stored, "north", tmp_path / "lists", tmp_path / "memory")
    assert len(scores) == flagged + ordinary
    listed = lines(tmp_path / "lists" / name)
    assert [line["id"] for line in listed] == [f"p0-{row}" for row in reversed(range(flagged))]
    assert all(line["reasons"].startswith("pulse 5") for line in listed)


def test_the_commands(command, tmp_path):
    for seed, (name, count) in enumerate({"north": 400, "south": 400, "tiny": 4}.items()):
        patients(count, seed).to_csv(tmp_path / f"{name}.csv", index=False)
    done = command(
        "fit", "north.csv", "south.csv", "tiny.csv", "--id", "patient", "--detector", "som", "-o", "m"
    )
    header, north = (line.split() for line in done.stdout.splitlines()[1:3])
    assert {"detector", "groups", "quality", "diversity", "weight", "alert"} <= set(header)
    assert north[:3] == ["north", "400", "som"]
    assert "tiny has too few rows" in done.stderr

    patients(2).assign(pulse=[70, 700]).to_csv(tmp_path / "new.csv", index=False)
    assert "p0-1" in command("score", "m", "new.csv", "-o", "out.csv").stdout
    assert [line["flagged"] for line in lines(tmp_path / "out.csv")] == ["0", "1"]
    (worst,) = json.loads(command("score", "m", "new.csv", "--json").stdout)["worst"]
    assert (worst["site"], worst["row"], worst["reasons"][0]["column"]) == ("new", 1, "pulse")
    patients(30).assign(pulse=700).to_csv(tmp_path / "many.csv", index=False)
    assert "The worst 20:" in command("score", "m", "many.csv", "--report", "report.html").stdout
    assert all(f"p0-{row}<" in (tmp_path / "report.html").read_text() for row in range(30))
    assert "already an input" in command("score", "m", "new.csv", "-o", "m", code=2).stderr


def test_a_bad_cell_in_a_models_column_gets_remedies_that_work():
    model = farflung.fit(patients(300), id="patient")
    table = patients(3).assign(pulse=["70", "n.d.", "71"])
    with pytest.raises(farflung.InputError, match=r"or name it with --missing\.$"):
        farflung.score(model, table)
    assert farflung.score(model, table, missing="n.d.").counts["site1"].rows == 3
    with pytest.raises(farflung.InputError, match=r"The model needs 'pulse'\. Leave out --ignore"):
        farflung.score(model, table, ignore="pulse")


def test_a_long_list_of_labels_says_that_it_is_cut():
    table = patients(600).assign(kind=[f"kind {row % 60}" for row in range(600)])
    with pytest.raises(farflung.InputError, match="and 10 more"):
        farflung.evaluate(table, label="kind")


def test_a_column_that_has_gone_empty_is_pointed_out(default, command, tmp_path):
    table = patients(40).assign(pulse=np.nan)
    table.loc[:2, "ward"] = None
    table.to_csv(tmp_path / "may.csv", index=False)
    default.save(tmp_path / "m")
    remark = "Wholly empty: pulse at may. Other cells are missing in 1 column, most in ward at may (7.5%)."
    assert remark in command("score", "m", "may.csv", "--report", "r.html").stderr
    assert remark in (tmp_path / "r.html").read_text()
    assert farflung.score(default, {"may": table}).as_dict()["missing"] == {"may": {"pulse": 40, "ward": 3}}
    assert farflung.score(default, patients(40)).remarks() == []


@pytest.mark.parametrize("rows", [200, 30_000])
def test_after_a_decimal_comma_a_point_needs_proof(tmp_path, rows):
    path, costs = tmp_path / "t.tsv", np.random.default_rng(0).integers(1100, 1900, rows)
    path.write_text("cost\tbeds\n" + "".join(f"{cost / 1000:.3f}\t{cost % 7}\n" for cost in costs))
    model = farflung.fit(path, decimal=",", keep="cost")
    with pytest.raises(farflung.InputError, match="--decimal"):
        model.score(path)
    scores = model.score(path, decimal=",")
    path.write_text("cost,beds\n" + "".join(f"{cost:.1f},{cost % 7}\n" for cost in costs))
    assert model.score(path).tolist() == scores.tolist()
