"""Lists of files: their labels, and the checked rows that they leave out."""

import csv
import json

import numpy as np
import pandas as pd
import pytest

import farflung
from site_node.worklists.checked import read_lines

PLANTED = ["007", "=1+1", "NA", "p3", "p4"]  # the farthest first


def visits(seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(70, 8, (400, 2)).round(1), columns=["pulse", "weight"])
    table.loc[:4, "pulse"] = [900, 700, 500, 400, 300]
    days = pd.date_range("2025-01-01", periods=400).strftime("%Y-%m-%d")
    names = [f"name {row}" for row in range(400)]
    return table.assign(patient=[*PLANTED, *(f"p{row}" for row in range(5, 400))], day=days, surname=names)


@pytest.fixture(scope="module")
def model():
    return farflung.fit(visits(1)[5:], id="patient", ignore="surname", detectors="kmeans")


def ids(result):
    return [record["id"] for record in result.records()]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("007\n=1+1\nNA\n", "utf-8"),
        ("007\r\n\r\n'=1+1\r\nNA", "utf-16"),
        ("patient,comment\n007,fine\n=1+1,\nNA,asked\n", "utf-8-sig"),
        ("number,PATIENT\n1,007\n2,=1+1\n3,NA\n", "utf-8"),
        ("site;row;id;score;flagged\nn;0;007;2,5;1\nn;1;'=1+1;2,1;1\nn;2;NA;1,5;1\nn;3;p3;0,5;0\n", "cp1252"),
    ],
)
def test_a_file_of_checked_rows_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "done.csv").write_bytes(text.encode(encoding))
    assert [line.id for line in read_lines(tmp_path / "done.csv", "patient")] == PLANTED[:3]


@pytest.mark.parametrize("text", ["", "P-1\n", "12\n"])
def test_a_file_of_one_id_or_none(tmp_path, text):
    (tmp_path / "done.txt").write_text(text)
    assert [line.id for line in read_lines(tmp_path / "done.txt")] == text.split()


def test_ranks_do_not_pass_for_ids(tmp_path):
    (tmp_path / "done.csv").write_text("rank,site,score\n1,north,2.5\n2,north,1.5\n")
    with pytest.raises(farflung.InputError, match="column `id` is gone"):
        read_lines(tmp_path / "done.csv", "patient")


def test_checked_rows_leave_the_list_and_change_no_count(model, tmp_path):
    whole = farflung.score(model, {"march": visits()}, n=3, output=tmp_path / "all.csv")
    rest = farflung.score(model, {"march": visits()}, n=3, checked=PLANTED[:2], output=tmp_path / "same.csv")
    assert (ids(whole), ids(rest)) == (PLANTED[:3], PLANTED[2:])
    assert (rest.counts, rest.checked) == (whole.counts, {"march": 2})
    assert (tmp_path / "all.csv").read_text() == (tmp_path / "same.csv").read_text()
    april = visits()[::-1]
    april.loc[9, "pulse"] = 250
    assert ids(farflung.score(model, {"april": april}, checked=tmp_path / "all.csv")) == ["p9"]


def test_an_id_checked_at_one_site_stays_on_the_list_of_another(model, tmp_path):
    farflung.score(model, {"north": visits()}, n=1).to_csv(tmp_path / "done.csv")
    found = farflung.score(model, {"north": visits(), "south": visits()}, n=2, checked=tmp_path / "done.csv")
    assert [(row.site, row.id) for row in found.worst] == [("south", "007"), ("north", "=1+1")]


def test_top_lists_the_next_rows_with_the_same_weights():
    whole = farflung.top(visits(), n=5, k=5, id="patient")
    rest = farflung.top(visits(), n=2, k=5, id="patient", checked=["007", "NA", "p99"])
    assert [(each.rank, each.id) for each in rest.outliers] == [(1, "=1+1"), (2, "p3")]
    assert [each.weight for each in rest.outliers] == [whole.outliers[at].weight for at in (1, 3)]
    assert rest.points.tolist() == whole.points[[1, 3]].tolist()
    assert rest.caption().endswith("Exact. The list leaves out 2 checked rows.")
    shared = visits().replace({"patient": dict.fromkeys(PLANTED[:4], "same")})
    assert ids(farflung.top(shared, n=1, k=5, id="patient", checked=["same"])) == ["p4"]


def test_checked_rows_need_ids(model):
    plain = visits()[["pulse", "weight"]]
    for job in (
        lambda: farflung.top(plain, checked=["p3"]),
        lambda: farflung.score(model, plain, checked=["p3"]),
    ):
        with pytest.raises(farflung.InputError, match="--id"):
            job()


def test_lists_show_labels_but_no_ignored_column(model, command, tmp_path):
    visits().assign(score=[f"note {row}" for row in range(400)]).to_csv(tmp_path / "may.csv", index=False)
    model.save(tmp_path / "m.ffm")
    (tmp_path / "done.txt").write_text("007\n")
    for job in (["score", "m.ffm"], ["top", "--id", "patient", "--ignore", "surname"]):
        options = ["-o", "out.csv", "--report", "out.html", "--checked", "done.txt", "--json"]
        found = json.loads(command(*job, "may.csv", *options).stdout)
        first = (found.get("worst") or found["outliers"])[0]
        assert (first["id"], first["labels"]) == ("=1+1", {"day": "2025-01-02", "score (label)": "note 1"})
        with (tmp_path / "out.csv").open(newline="") as file:
            assert {line["id"]: line["day"] for line in csv.DictReader(file)}["p3"] == "2025-01-04"
        page = (tmp_path / "out.html").read_text()
        assert "2025-01-04" in page
        assert "name 3" not in page + (tmp_path / "out.csv").read_text()
