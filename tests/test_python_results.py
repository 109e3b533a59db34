"""From Python, a user is told what a command would print."""

import subprocess
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest

import farflung

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": RANDOM.normal(size=300),
        "wait": pd.to_timedelta(RANDOM.normal(60, 5, 300), "s"),
        "customer": RANDOM.choice(10**6, 300, replace=False),
    }
)
JOBS = [farflung.top, farflung.fit, partial(farflung.evaluate, label=np.arange(300) < 9)]


@pytest.mark.parametrize("job", JOBS)
def test_a_result_names_unmeasured_columns_and_warns_of_a_measured_id(job):
    with pytest.warns(UserWarning, match="'customer' is measured"):
        result = job(FRAME)
    assert "Not measured: wait (dates or times)." in result._repr_html_()
    assert "nearly all differ" in result._repr_html_()
    with warnings.catch_warnings(action="error"):
        assert job(FRAME, keep="customer").remarks() == ["Not measured: wait (dates or times)."]


def test_a_command_gives_the_advice_once(tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    command = [sys.executable, "-m", "farflung", "top", tmp_path / "t.parquet"]
    assert subprocess.run(command, capture_output=True, text=True).stderr.count("nearly all differ") == 1


@pytest.mark.parametrize("job", [*JOBS, partial(farflung.score, "absent.ffm")])
def test_progress_must_be_a_function(job):
    with pytest.raises(farflung.InputError, match="such as print"):
        job(FRAME, progress=True)


@pytest.mark.parametrize("model", [None, FRAME])
def test_scoring_with_no_model_says_where_one_comes_from(model):
    with pytest.raises(farflung.InputError, match="solving_set=True"):
        farflung.score(model, FRAME)
