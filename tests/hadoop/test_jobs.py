"""The commands of docs/spark.md on YARN and HDFS, then jobs that lose parts of the cluster."""

import io
import json
import os
import re
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import farflung
from farflung.backends.spark.session import open_session
from farflung.cli.main import app
from tests import oracle
from tests.hadoop.conftest import BUILT, ROWS
from tests.hadoop.servers import NO_HOME
from tests.test_manual import blocks, run_in_shell

pytestmark = pytest.mark.timeout(1500)

SHIPPING, JOBS = (code for _, code in blocks("docs/spark.md", "sh") if "--spark yarn" in code)
PATHS = {
    "north": "hdfs:///data/north.csv",
    "south": "hdfs:///data/south.parquet",
    "west": "hdfs:///data/west",
}


@pytest.fixture(scope="module")
def shipped(hadoop, tmp_path_factory):
    """What the manual's first commands print, in a shell."""
    folder = tmp_path_factory.mktemp("shipping")
    (folder / "env").symlink_to(BUILT / "env")
    return run_in_shell(SHIPPING, folder, patience=1200)


@pytest.fixture(scope="module")
def context(shipped):
    """One application for the other jobs, since each new container must compile the kernels."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in re.findall(r"(?m)^export (\w+)='?(.*?)'?$", SHIPPING):
            patch.setenv(name, value)
        with open_session("yarn", []) as session:
            yield session.sparkContext


def assert_exact(rows, sites, **options):
    found = farflung.top({site: PATHS[site] for site in sites}, spark="yarn", ignore="notes", **options)
    oracle.assert_same_top(found, oracle.ranking([rows[site] for site in sites], 50, scale="standard"), 10)


def test_the_manual_ships_the_environment_and_finds_the_top(shipped, rows):
    found = json.loads(re.search(r"(?ms)^\{.*\}$", shipped)[0])["outliers"]
    expected = oracle.ranking([rows["north"], rows["south"]], 50, scale="standard")[:10]
    assert [(each["site"], each["row"]) for each in found] == [
        (["north", "south"][site], row) for site, row, _ in expected
    ]
    assert [each["weight"] for each in found] == pytest.approx([each[2] for each in expected], rel=1e-9)


@pytest.mark.parametrize("method", ["solving-set", "nested-loop"])
@pytest.mark.parametrize("sites", [["north"], ["south"], ["north", "south", "west"]], ids="+".join)
def test_top_is_exact(context, rows, method, sites):
    assert_exact(rows, sites, method=method)


def test_kernels_compile_with_no_home_and_a_read_only_environment(context, hadoop):
    """As on a cluster that runs containers under their owners' accounts."""

    def in_container(_):
        script = "import farflung; print(farflung.top([[0], [1], [9], [2]], 1, 1).outliers[0].row)"
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        return done, os.environ["HOME"], len(list(Path().glob("cache/numba/*/*.nbc")))

    copies = list(hadoop.folder.glob("nodemanager*/*/filecache/*/env.tar/lib/*/site-packages/anomaly_math"))
    subprocess.run(["chmod", "-R", "a-w", *copies], check=True)
    try:
        ((done, home, kept),) = context.parallelize([0], 1).map(in_container).collect()
    finally:
        subprocess.run(["chmod", "-R", "u+w", *copies], check=True)
    assert (done.stdout, home) == ("2\n", NO_HOME), done.stderr
    assert kept


def test_the_manuals_jobs(context, hadoop, rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = {}
    for line in JOBS.splitlines():
        _, *words = shlex.split(line)
        printed[words[0]] = CliRunner().invoke(app, words, catch_exceptions=False).stdout
    _, first_row, _ = oracle.ranking([rows["north"]], 50, scale="standard")[0]
    assert re.search(rf"(?m)^ *1 .*\b{first_row}\b", printed["top"])
    assert re.search(r"(?s)west.*Fahrenheit", printed["compare"])
    model = farflung.load("model.ffm")
    assert [each.rows for each in model.sites] == [ROWS, ROWS]
    assert_scores(hadoop, "/user/ana/scores", model, rows["west"])


def assert_scores(hadoop, folder, model, rows):
    written = pd.read_csv(io.StringIO(hadoop.dfs("-cat", f"{folder}/part-*")))
    written = written[written.site != "site"].astype({"row": int, "score": float}).sort_values("row")
    assert written.row.tolist() == list(range(ROWS))
    expected = model.score(pd.DataFrame(rows, columns=list("abcdef")))
    np.testing.assert_allclose(written.score, expected, rtol=1e-4)


def test_a_search_is_exact_after_losing_an_executor_and_a_data_node(context, hadoop, rows):
    """Together, so that what the executor held must be read again from the one DataNode left."""
    served = []

    def harm(line):
        if line.startswith("round 1,"):
            hadoop.kill("datanode1")
            served.append(hadoop.bytes_read("datanode2"))
            hadoop.kill_executor()

    assert_exact(rows, ["north", "south"], method="published", progress=harm)
    hadoop.wait_until(lambda: hadoop.bytes_read("datanode2") > served[0] + (1 << 22))


def test_the_nested_loop_is_exact_after_losing_a_running_task(context, hadoop, rows):
    tracker, killed = context.statusTracker(), []

    def is_measuring():
        stages = filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))
        return any("nested_loop" in each.name and each.numActiveTasks for each in stages)

    def harm():
        hadoop.wait_until(is_measuring, pause=0.02)
        killed.append(hadoop.kill_executor())

    hadoop.wait_until(lambda: len(hadoop.executors()) == 2)
    threading.Thread(target=harm, daemon=True).start()
    assert_exact(rows, ["north", "south"], method="nested-loop", buckets=6)
    assert killed


def test_scores_are_written_past_a_lost_data_node(context, hadoop, rows):
    hadoop.kill("datanode1")
    model = farflung.fit(pd.DataFrame(rows["north"], columns=list("abcdef")))
    farflung.score(model, PATHS["south"], spark="yarn", output="hdfs:///user/ana/later")
    assert_scores(hadoop, "/user/ana/later", model, rows["south"])
