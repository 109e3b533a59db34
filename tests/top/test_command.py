"""`farflung top` as a user runs it, and results in a notebook."""

import csv
import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest

import farflung
from tests.records import clinic, halves


@pytest.fixture
def files(tmp_path):
    table = clinic(400)
    table.loc[250, ["patient", "pulse"]] = ["=1+1", 720]
    table.loc[3, ["patient", "temperature"]] = ["<b>\x1b[2J", 3.7]
    for name, part in zip(["north.csv", "south.csv.gz"], halves(table), strict=True):
        part.to_csv(tmp_path / name, index=False)
    return [tmp_path / "north.csv", tmp_path / "south.csv.gz"]


def test_json_csv_and_saved_model(command, files, tmp_path):
    done = command(
        "top", *files, "-n", 2, "--id", "patient", "--json", "-o", "out.csv", "--save-model", "m.ffm"
    )
    printed = json.loads(done.stdout)
    assert printed["exact"] is True
    assert {"rounds", "rows_disclosed", "bytes_sent"} <= printed.keys()
    assert {(each["site"], each["row"]) for each in printed["outliers"]} == {("south", 50), ("north", 3)}
    with open(tmp_path / "out.csv", newline="") as file:
        assert "'=1+1" in [record["id"] for record in csv.DictReader(file)]
    assert "raw rows" in done.stderr
    assert (farflung.load(tmp_path / "m.ffm").score(files[1]) > 1).nonzero()[0].tolist() == [50]


def test_the_table_is_readable_and_roles_go_to_standard_error(command, files):
    done = command("top", *files, "--id", "patient")
    assert "Top 10 of 400 rows at 2 sites" in done.stdout
    assert "pulse 720 (overall " in done.stdout
    assert "\x1b" not in done.stdout + done.stderr
    assert "Categories: ward (3 named)" in done.stderr
    assert "round 1" not in done.stderr


def test_a_terminal_gets_a_progress_line(files):
    reader, terminal = pty.openpty()
    arguments = [sys.executable, "-m", "farflung", "top", *files]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=terminal, env=environment):
        os.close(terminal)
        seen = b""
        while b"Numbers:" not in seen:
            seen += os.read(reader, 1 << 16)
    os.close(reader)
    assert b"round 1, lower bound" in seen
    assert b"active rows, 10 rows sent" in seen


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "Give either files"),
        (["absent.csv"], "absent.csv"),
        (["north.csv", "-k", 200], "only 200 rows"),
        (["north.csv", "north.csv"], "Give each file once"),
        (["north.csv", "-o", "north.csv"], "already an input"),
        (["north.csv", "-o", "-"], "/dev/stdout"),
        (["north.csv", "-o", "out.xlsx"], "writes no .xlsx"),
        (["north.csv", "-o", "absent/out.csv"], "Cannot write"),
    ],
)
def test_mistakes_exit_with_2(command, files, arguments, message):
    assert message in command("top", *arguments, code=2).stderr


def test_results_show_in_a_notebook_and_become_a_frame(files):
    result = farflung.top(files, n=2, id="patient")
    assert "<td>&lt;b&gt;" in result._repr_html_()
    frame = result.to_frame()
    assert frame["weight"].tolist() == [each.weight for each in result.outliers]
    nothing = farflung.top(files, threshold=1e9).to_frame()
    assert [*nothing.columns, "seen", "remark"] == list(frame.columns)


def test_files_of_one_name_take_their_folders_names(tmp_path):
    for folder, part in zip(["east", "west"], halves(clinic(200)), strict=True):
        (tmp_path / folder).mkdir()
        part.to_csv(tmp_path / folder / "export.csv", index=False)
    assert list(farflung.top(sorted(tmp_path.glob("*/export.csv"))).agreement.rows) == [
        "east/export",
        "west/export",
    ]


def test_names_that_the_terminal_cannot_show(command, files, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "Z\\xfcrich" in command("top", files[0].rename(tmp_path / "Zürich.csv")).stdout


def test_a_list_of_row_arrays_is_not_taken_for_sites():
    with pytest.raises(farflung.InputError, match=r"np\.stack"):
        farflung.top(list(np.ones((20, 2))), k=1)
