"""What a site remembers from one list to the next."""

import csv
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import farflung
from protocol.messages.columns import TableOptions
from site_node.scoring.scorer import Scorer
from site_node.tables.read import read_table
from site_node.worklists.checked import Line, read_lines
from site_node.worklists.memory import remembering
from site_node.worklists.writer import write_worklist

MEMORY_FILE = "listed"


def visits(pulses, **columns):
    """A pulse over 200 is flagged by `model`, and 70 is not."""
    rows = range(len(pulses))
    usual = {"patient": [f"p{row}" for row in rows], "day": [f"2026-03-{row + 1:02}" for row in rows]}
    return pd.DataFrame(usual | {"pulse": pulses, "weight": 70.0} | columns)


def solving_set(*columns):
    normal = pd.DataFrame(np.random.default_rng(0).normal(70, 8, (300, len(columns))), columns=columns)
    return farflung.top(normal, n=3, k=5, solving_set=True).model


@pytest.fixture(scope="module")
def model():
    return solving_set("pulse", "weight")


@pytest.fixture
def listing(model, tmp_path):
    def lines_of(frame, id="patient", by=model, run="", **options):
        table = read_table(
            frame.reset_index(drop=True), TableOptions(id=id if id in frame else None, **options)
        )
        _, name = write_worklist(table, by.stored, "north", tmp_path, tmp_path / MEMORY_FILE, run)
        lines_of.path = tmp_path / name
        with lines_of.path.open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return lines_of


@pytest.fixture
def dismiss(tmp_path):
    def run(*lines, undo=False):
        with remembering(tmp_path / MEMORY_FILE) as memory:
            return memory.dismiss([each if isinstance(each, Line) else Line(each) for each in lines], undo)

    return run


def news(lines, key="id"):
    return {line[key]: int(line["new"]) for line in lines}


def test_a_row_is_new_once_whatever_moves(listing, tmp_path):
    table = visits([300, 70, 400, 70])
    assert news(listing(table)) == {"p0": 1, "p2": 1}
    with closing(sqlite3.connect(tmp_path / MEMORY_FILE)) as database, database:
        database.execute("UPDATE entries SET first_seen = '2001-02-03'")
    assert listing(table[1:2]) == []
    table.pulse = [310, 500, 400, 70]
    lines = listing(table[::-1], by=solving_set("pulse"))
    assert news(lines) == {"p0": 0, "p1": 1, "p2": 0}
    assert [line["first_seen"] == "2001-02-03" for line in lines] == [False, True, True]
    assert [line["day"] for line in lines] == ["2026-03-02", "2026-03-03", "2026-03-01"]


@pytest.mark.parametrize("change", [{"pulse": 301}, {"weight": np.nan}, {"day": "2026-04-01"}])
def test_a_dismissed_row_comes_back_when_a_cell_changes(listing, dismiss, change):
    table = visits([300.0, 400.0, 70.0], exported="2026-03-31", counter=[1, 2, 3])
    listing(table)
    assert dismiss("p0", "p9") == (1, [Line("p9")])
    later = table[::-1].assign(exported="2026-04-30", counter=[1, 2, 3], ward=["a", "b", "c"])
    assert news(listing(later, by=solving_set("pulse"))) == {"p1": 0}
    assert news(listing(table.assign(pulse=np.nextafter(table.pulse, 0)))) == {"p1": 0}
    table.loc[0, list(change)] = list(change.values())
    assert news(listing(table)) == {"p0": 1, "p1": 0}
    assert news(listing(table)) == {"p0": 0, "p1": 0}


def test_the_same_patient_on_another_day_is_new(listing, dismiss):
    assert news(listing(march := visits([300]))) == {"p0": 1}
    assert news(listing(march.assign(pulse=310))) == {"p0": 0}
    assert news(listing(april := march.assign(pulse=320, day="2026-04-01"))) == {"p0": 1}
    assert dismiss("p0") == (1, [])
    assert (listing(april), news(listing(march.assign(pulse=310)))) == ([], {"p0": 0})


def test_a_list_that_a_spreadsheet_saved_still_names_its_rows(listing, dismiss):
    table = visits([600, 500, 400, 300], patient=["007", "08", "008", "8"])
    listing(table)
    saved = [line._replace(id=str(int(line.id))) for line in read_lines(listing.path)]
    assert dismiss(saved[0], "07") == (1, [Line("07")])
    assert dismiss(saved[3]) == (1, [])
    assert list(news(listing(table))) == ["08", "008"]


def test_a_dismissal_can_be_undone(listing, dismiss):
    listing(table := visits([300]))
    dismiss("p0")
    assert listing(table) == []
    dismiss("p0", undo=True)
    assert news(listing(table)) == {"p0": 0}


@pytest.mark.parametrize("ids", ["absent", "shared"])
def test_a_row_without_an_id_of_its_own_is_known_by_its_cells(listing, dismiss, ids):
    def table(pulses):
        whole = visits(pulses, patient="p")
        return whole.drop(columns="patient") if ids == "absent" else whole

    listing(table([300, 400]))
    worst, other = read_lines(listing.path)
    assert dismiss(worst) == (1, [])
    assert news(listing(table([300, 400, 400])[::-1]), "day") == {"2026-03-01": 0, "2026-03-03": 1}
    assert dismiss(other) == (1, [])  # although another row has taken its place
    assert [line["day"] for line in listing(table([300, 400, 400]))] == ["2026-03-03"]
    moved = worst._replace(row="0")
    assert dismiss(moved) == (0, [moved])  # it could be either of two


def test_without_ids_a_number_names_a_row_of_the_latest_list(listing, dismiss):
    table = visits([300, 400]).drop(columns="patient")
    listing(table)
    listing(table[::-1])
    assert dismiss("0") == (1, [])
    assert [line["day"] for line in listing(table)] == ["2026-03-01"]


def test_another_attempt_at_a_job_replaces_its_list(listing, tmp_path):
    table = visits([300, 70])
    assert listing(table, run="a" * 12) == listing(table, run="a" * 12)
    assert sorted(path.suffix for path in tmp_path.glob("worklist-*")) == [".csv", ".html"]
    assert news(listing(table, run="b" * 12)) == {"p0": 0}
    assert len(list(tmp_path.glob("*.csv"))) == 2


def test_a_cell_that_does_not_fit_is_missing_and_remarked_on(listing, model, tmp_path):
    written = visits([300, 70, 70, 70], weight=["=heavy", "1e999", "71.5", "NA"])
    table = read_table(written, TableOptions(id="patient", text=("weight",)))
    scores, _ = write_worklist(table, model.stored, "north", tmp_path, tmp_path / MEMORY_FILE)
    assert scores.tolist() == model.score(written.assign(weight=[np.nan, np.nan, 71.5, np.nan])).tolist()
    assert [
        (line["id"], line["flagged"], line["remarks"]) for line in listing(written, text=("weight",))
    ] == [
        ("p0", "1", "weight holds '=heavy', which was taken as missing"),
        ("p1", "0", "weight holds '1e999', which was taken as missing"),
    ]
    assert "2 in <b>weight</b>" in listing.path.with_suffix(".html").read_text()


def test_an_empty_table_is_no_all_clear(listing):
    assert listing(visits([300])[:0]) == []
    assert "The table had no rows." in listing.path.with_suffix(".html").read_text()
    assert listing(visits([70, 70], weight=np.nan)) == []
    assert "Wholly empty: <b>weight</b>" in listing.path.with_suffix(".html").read_text()


def test_a_row_that_cannot_be_explained_is_listed_all_the_same(listing, monkeypatch):
    """A coordinator could otherwise learn from the failure that a row is flagged."""
    monkeypatch.setattr(Scorer, "flagged", lambda *_: 1 / 0)
    assert [(line["id"], line["reasons"]) for line in listing(visits([300, 70, 400]))] == [
        ("p2", ""),
        ("p0", ""),
    ]


@pytest.mark.parametrize("fault", ["damaged", "later"])
def test_a_memory_that_cannot_be_used_is_left_as_it_is(listing, tmp_path, caplog, fault):
    listing(visits([300]))
    path = tmp_path / MEMORY_FILE
    if fault == "damaged":
        path.write_bytes(b"?" * 5_000)
    else:
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    with pytest.raises(farflung.SiteFailed, match="cannot write its worklist"):
        listing(visits([300]))
    assert path.read_bytes() == before
    assert str(path) in caplog.text


KILLED = """
import os, sys
from pathlib import Path
from site_node.worklists.checked import Line
from site_node.worklists.memory import remembering

with remembering(Path(sys.argv[1])) as memory:
    memory._database.execute("PRAGMA cache_size = 1")  # so that half-made changes reach the file
    memory.dismiss(Line(f"q{row}") for row in range(2000))
    os.kill(os.getpid(), 9)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_kill_in_the_middle_of_a_change_loses_nothing(listing, dismiss, tmp_path):
    table = pd.DataFrame({"patient": [f"q{row}" for row in range(2000)], "pulse": 300.0, "weight": 70.0})
    listing(table)
    dismiss("q0")
    before = (tmp_path / MEMORY_FILE).read_bytes()
    assert (
        subprocess.run([sys.executable, "-c", KILLED, tmp_path / MEMORY_FILE]).returncode == -signal.SIGKILL
    )
    assert (tmp_path / MEMORY_FILE).read_bytes() != before
    assert news(listing(table)) == dict.fromkeys(table.patient[1:], 0)
