"""The command, spark-submit and a standalone cluster, each with a JVM of its own."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import psutil
import pytest

from benchmarks.peers import kd_tree_weights
from tests import oracle
from tests.spark_support import LOOPBACK, kill_family, on_spark, require_spark, spark_command, standalone

pytestmark = on_spark

# It waits for the test after each line of progress.
DRIVER = """
import json, sys, farflung
def progress(line):
    print(line, flush=True)
    input()
result = farflung.top(sys.argv[1], k=20, scale="none", spark=sys.argv[2], progress=progress)
print(json.dumps(result.as_dict()))
"""


def listening(*processes):
    family = [
        each for p in processes for each in (psutil.Process(p.pid), *psutil.Process(p.pid).children(True))
    ]
    sockets = [each for process in family for each in process.net_connections() if each.status == "LISTEN"]
    return {each.laddr.ip.removeprefix("::ffff:") for each in sockets}


def has_run_tasks(worker):
    return any("python" in each.name() for each in psutil.Process(worker.pid).children(True))


def test_without_java_it_says_what_to_install(command, tmp_path, monkeypatch):
    require_spark()
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert "needs Java 17" in command("top", "--spark", "local[1]", "t.csv", code=2).stderr


def test_a_forgotten_master_is_named(command):
    require_spark()
    assert "not 'a.csv'" in command("top", "--spark", "a.csv", "b.csv", code=2).stderr


def test_a_forgotten_spark_option_is_named(command):
    assert "needs --spark" in command("top", "hdfs:///data/t.csv", code=2).stderr


def test_a_master_that_is_down_is_named_before_spark_starts(command):
    require_spark()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*closed.getsockname())
        said = command("top", "--spark", f"spark://{address}", "t.csv", code=3).stderr
    assert f"Cannot reach Spark's master ({address}: Connection refused)" in said


def test_without_pyspark_it_says_what_to_install():
    script = "import sys; sys.modules['pyspark'] = None; from farflung.cli.main import run; run()"
    arguments = [sys.executable, "-c", script, "top", "--spark", "local[1]", "t.csv"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 2 and "pip install '.[spark]'" in done.stderr


@pytest.mark.slow
def test_the_command_and_spark_submit(command, tmp_path):
    require_spark()
    rows = np.random.default_rng(0).normal(size=(300, 3))
    np.savetxt(tmp_path / "t.csv", rows, delimiter=",")
    done = command("top", "--spark", "local[2]", "t.csv", "--method", "nested-loop", "--buckets", 3, "--json")
    expected = oracle.ranking([rows], 50, scale="standard")[:10]
    assert [each["row"] for each in json.loads(done.stdout)["outliers"]] == [each[1] for each in expected]

    command("fit", "t.csv", "-o", "m.ffm")
    (tmp_path / "run.py").write_text("from farflung.cli.main import run\nrun()\n")
    submit = [spark_command("spark-submit"), "--master", "local[2]", "--conf", "spark.ui.enabled=false"]
    submit += ["--conf", "spark.driver.host=127.0.0.1", "--conf", "spark.hadoop.mapred.output.compress=true"]
    submit += ["run.py", "score", "m.ffm", "--spark", "local[2]", "t.csv", "-o", "scores"]
    done = subprocess.run(submit, cwd=tmp_path, env=os.environ | LOOPBACK, capture_output=True, text=True)
    assert "of 300 rows" in done.stdout, done.stderr
    assert list((tmp_path / "scores").glob("part-*.deflate"))  # so the submitted settings were used


@pytest.mark.slow
def test_a_killed_worker_does_not_change_the_answer(tmp_path):
    require_spark()
    rows = np.random.default_rng(0).random((20_000, 8))
    (tmp_path / "table").mkdir()
    for number, part in enumerate(np.split(rows, 4)):
        np.savetxt(tmp_path / "table" / f"{number}.csv", part, delimiter=",")
    with standalone(tmp_path) as (url, workers):
        arguments = [sys.executable, "-c", DRIVER, tmp_path / "table", url]
        driver = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        try:
            while not (line := driver.stdout.readline()).startswith("{"):
                assert line, "the driver died"
                if line.startswith("round 1,"):
                    assert listening(driver, *workers) <= {"127.0.0.1", "::1"}
                    kill_family(next(filter(has_run_tasks, workers)))
                print(file=driver.stdin, flush=True)
            killed = [each.returncode for each in workers].count(-9) == 1
        finally:
            kill_family(driver)
    result, weights = json.loads(line), kd_tree_weights(rows, 20)
    expected = np.argsort(-weights)[:10]
    assert killed and result["exact"] and result["rounds"] >= 2
    assert [each["row"] for each in result["outliers"]] == expected.tolist()
    assert [each["weight"] for each in result["outliers"]] == pytest.approx(weights[expected], rel=1e-12)
