"""A summary under a table is refused, a row that resembles one is not, and --footer-rows settles both."""

import numpy as np
import pandas as pd
import pytest

from tests.tables.contents import read, refusal

pytestmark = pytest.mark.usefixtures("each_path")

FRAME = pd.DataFrame(np.random.default_rng(0).lognormal(size=(230, 3)).round(2), columns=list("abc"))
NAMED = FRAME.set_axis([f"r{row}" for row in FRAME.index]).to_csv(index_label="name")


def summary(measure):
    return ",".join(map(str, FRAME.agg(measure).round(2))) + "\n"


@pytest.mark.parametrize("start", [",", ",,,\n,", "\n,", "{},"], ids=["bare", "apart", "blank", "labelled"])
@pytest.mark.parametrize(
    ("measure", "word"),
    [
        ("max", "maximum"),
        ("min", "minimum"),
        ("sum", "total"),
        ("mean", "average"),
        ("std", "standard deviation"),
        ("count", "count"),
    ],
)
def test_a_summary_is_refused_until_an_option_says_what_it_is(saved, start, measure, word):
    path = saved(NAMED + start.format(measure.title()) + summary(measure))
    message = str(refusal(path))
    assert f"line {232 + start.count(chr(10))} is the" in message and word in message
    assert "--footer-rows 1" in message
    assert read(path, footer_rows=1) == read(saved(NAMED, "clean.csv"))
    assert len(read(path, footer_rows=0)["a"]) == 231


def test_several_summaries_and_an_ignored_label(saved):
    path = saved(NAMED + "Min," + summary("min") + "Max," + summary("max") + "\n,,,\n")
    assert "--footer-rows 2" in str(refusal(path, ignore=("name",)))
    assert len(read(path, footer_rows=2)["a"]) == 230


def test_maxima_under_numbers_alone(saved):
    assert "is the maximum" in str(refusal(saved(FRAME.to_csv(index=False) + summary("max"))))


def test_a_total_counts_the_chunks_that_have_passed(saved):
    frame = pd.concat([FRAME] * 6)
    text = frame.to_csv(index=False) + ",".join(map(str, frame.sum().round(2))) + "\n"
    assert "line 1382 is the total" in str(refusal(saved(text)))


def test_a_workbook_has_the_same_rules(tmp_path):
    pd.concat([FRAME, FRAME.max().to_frame().T]).to_excel(tmp_path / "t.xlsx", index=False)
    assert "sheet row 232 is the maximum" in str(refusal(tmp_path / "t.xlsx"))
    assert read(tmp_path / "t.xlsx", footer_rows=1) == read(FRAME)


STEPS = np.arange(30)
ORDINARY = {
    "doubling": {"a": 2**STEPS, "b": 3 * 2**STEPS},
    "doubling beside a word": {"k": ["x"] * 30, "a": 2.0**STEPS / 8, "b": 2**STEPS},
    "rising": {"a": STEPS, "b": STEPS**2, "c": STEPS / 7},
    "falling": {"a": -STEPS, "b": 1 / (STEPS + 1), "c": 50 - STEPS},
    "the top of a scale": {
        name: [*np.random.default_rng(ord(name)).integers(1, 6, 99), 5] for name in "abcd"
    },
    "zeros": {name: [*np.random.default_rng(ord(name)).poisson(1, 99), 0] for name in "abcd"},
    "a repeat of the largest": {name: [*range(20), 99, *range(20), 99] for name in "abc"},
}


@pytest.mark.parametrize("name", ORDINARY)
def test_a_last_row_of_data_is_kept(saved, name):
    frame = pd.DataFrame(ORDINARY[name])
    assert read(saved(frame.to_csv(index=False))) == read(frame)
