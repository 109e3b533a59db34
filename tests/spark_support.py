"""One local Spark session for a whole test run, and a real standalone cluster. All of it is on loopback."""

import atexit
import os
import re
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import pytest

from farflung.backends.spark.session import lacking, settings

MASTER = "local[2]"
LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
SHORT_LIVED_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"  # halves the CPU time of these tests

on_spark = pytest.mark.xdist_group("spark")  # one JVM, in one test process


def require_spark():
    if problem := lacking():
        (pytest.fail if os.environ.get("FARFLUNG_REQUIRE_ALL") == "1" else pytest.skip)(problem)


@cache
def spark_session():
    require_spark()
    from pyspark.sql import SparkSession

    os.environ.update(LOOPBACK)
    options = settings(MASTER) | {"spark.driver.extraJavaOptions": SHORT_LIVED_JVM}
    session = SparkSession.builder.master(MASTER).config(map=options).getOrCreate()
    atexit.register(session.stop)
    return session


def spark_command(name):
    import pyspark

    return Path(pyspark.__file__).parent / "bin" / name


def kill_family(process):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        for each in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


@contextmanager
def standalone(folder, workers=2, memory="1g"):
    """A master and one-core workers. Yields the master's URL and the workers' processes."""
    options = "-Dspark.master.rest.enabled=false -Dspark.ui.enabled=false -Dspark.ui.killEnabled=false"
    # A master's and a worker's own pages have no switch, so they demand a key that nobody is given.
    lock = "org.apache.spark.ui.JWSFilter"
    options += f" -Dspark.ui.filters={lock} -Dspark.{lock}.param.secretKey={secrets.token_urlsafe(48)}"
    environment = os.environ | LOOPBACK
    environment |= {"SPARK_DAEMON_JAVA_OPTS": f"{options} {SHORT_LIVED_JVM}", "SPARK_LOCAL_DIRS": str(folder)}

    def start(name, role, ready, *arguments):
        log = Path(folder) / f"{name}.log"
        command = [spark_command("spark-class"), f"org.apache.spark.deploy.{role.lower()}.{role}"]
        command += ["--host", "127.0.0.1", "--port", "0", "--webui-port", "0", *arguments]
        with log.open("w") as file:
            process = subprocess.Popen(command, env=environment, stdout=file, stderr=file)
        stack.callback(kill_family, process)
        deadline = time.monotonic() + 120
        while not (found := re.search(ready, log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        return process, found[0]

    with ExitStack() as stack:
        _, url = start("master", "Master", r"spark://127\.0\.0\.1:\d+")
        sizes = ["--cores", "1", "--memory", memory]
        started = [
            start(name, "Worker", "Successfully registered", *sizes, "--work-dir", Path(folder) / name, url)
            for name in (f"worker{number}" for number in range(workers))
        ]
        yield url, [process for process, _ in started]
