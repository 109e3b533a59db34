"""A command replaces its own earlier output, and never one of the user's tables."""

import os

import numpy as np
import pytest

import farflung
from coordinator.score import SiteCounts
from farflung.api.score_result import ScoreResult
from farflung.cli.destinations import check_writable

ROWS = np.random.default_rng(0).normal(size=(300, 2))


@pytest.mark.parametrize("words", ["fit -o", "top -o", "top --report", "top --save-model"])
def test_a_forgotten_output_name_costs_no_table(tmp_path, command, words):
    for name in ("north.csv", "south.csv"):
        np.savetxt(tmp_path / name, ROWS, delimiter=",", header="a,b", comments="")
    assert "did not write" in command(*words.split(), "north.csv", "south.csv", code=2).stderr
    assert (tmp_path / "north.csv").read_bytes() == (tmp_path / "south.csv").read_bytes()


def test_every_kind_of_output_can_be_written_again(tmp_path):
    found, model = farflung.top(ROWS), farflung.fit(ROWS)
    writers = [
        found.to_csv,
        model.save,
        lambda path: path.touch(),
        lambda path: farflung.write_report(path, found),
        lambda path: farflung.score(model, ROWS, output=path),
        ScoreResult({"north": SiteCounts(300, 0)}, [], model, one_owner=False).to_csv,
        farflung.evaluate(np.c_[ROWS, ROWS[:, 0] > 1], label="c3", sites=2).to_csv,
    ]
    for number, write in enumerate(writers):
        write(path := tmp_path / f"{number}.csv")
        check_writable(path)
    path.write_text("site,ward\nnorth,surgery\n")
    with pytest.raises(farflung.InputError, match="did not write"):
        check_writable(path)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize(
    ("words", "printed"),
    [
        ("top t.csv -o /dev/full --report r.html", "Top 10 of 30,000 rows"),
        ("top t.csv --report /dev/full -o r.html", "Top 10 of 30,000 rows"),
        ("fit t.csv --detector kmeans -o /dev/full --report r.html", "30,000 rows at 1 site"),
        ("compare t.csv t2.csv -o /dev/full --report r.html", "60,000 rows at 2 sites"),
        ("score m.ffm t.csv t2.csv -o /dev/full --report r.html", "of 60,000 rows at 2 sites"),
        ("evaluate t.csv --label b --detector kmeans -o /dev/full --report r.html", "combined"),
    ],
)
def test_a_result_is_printed_although_a_file_cannot_be_written(tmp_path, command, words, printed):
    rows = np.random.default_rng(0).normal(size=30_000)
    for name in ("t.csv", "t2.csv"):
        np.savetxt(tmp_path / name, np.c_[rows, rows > 2], "%g", delimiter=",", header="a,b", comments="")
    farflung.top(tmp_path / "t.csv", solving_set=True).model.save(tmp_path / "m.ffm")
    done = command(*words.split(), code=2)
    assert printed in done.stdout
    assert done.stderr.endswith("Cannot write /dev/full: No space left on device.\n")
    assert "Saved" not in done.stderr
    assert (tmp_path / "r.html").stat().st_size
