"""Finds or starts a Spark session, and turns Spark's failures into ours."""

import os
import re
import shutil
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

import farflung
from farflung.backends.spark import is_frame
from protocol.errors import InputError, SiteFailed

_PATIENCE = 30  # seconds, before saying that no executor has come
_MASTER = re.compile(r"local(\[(\*|[1-9]\d*)(, *\d+)?\])?|yarn|spark://.+:\d+|k8s://.+")
_ON_THIS_MACHINE = re.compile(r"local\b.*|spark://(127\.0\.0\.1|localhost):\d+")


def lacking() -> str | None:
    """What to install before Spark can run here, if anything."""
    if not find_spec("pyspark"):
        return "Spark needs pyspark. In farflung's checkout, run: pip install '.[spark]'"
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        return (
            "Spark needs Java 17 or newer. Install it (apt install default-jre-headless), or set JAVA_HOME."
        )
    return None


@contextmanager
def open_session(master: str | None, sources: Iterable[Any] = ()) -> Iterator[Any]:
    """A DataFrame's session, or the running one, or else a new one. Only a new one is stopped."""
    if problem := lacking():
        raise InputError(problem)
    with ExitStack() as stack:
        stack.enter_context(plain_failures())
        session = _running_session(sources)
        if session is None:
            with plain_failures(f"Spark did not start. Check that {master} is up and reachable. It said"):
                session = stack.enter_context(_start(master))
                _check_executors(session.sparkContext)
        context = session.sparkContext
        if master not in (None, context.master):
            raise InputError(f"Spark already runs here on {context.master}. Name that master, or stop it.")
        # Spark runs a task on each core, so a task's kernels must not take them all.
        if "NUMBA_NUM_THREADS" not in context.environment:
            context.environment["NUMBA_NUM_THREADS"] = context.getConf().get("spark.task.cpus", "1")
            stack.callback(context.environment.pop, "NUMBA_NUM_THREADS", None)
        yield session


def settings(master: str) -> dict[str, str]:
    """For a session that spark-submit has not set up."""
    quiet = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "OFF"}
    loopback = dict.fromkeys(("spark.driver.host", "spark.driver.bindAddress"), "127.0.0.1")
    return quiet | (loopback if _ON_THIS_MACHINE.fullmatch(master) else {})


@contextmanager
def plain_failures(opening: str = "Spark failed") -> Iterator[None]:
    from py4j.protocol import Py4JError  # type: ignore[import-untyped]
    from pyspark.errors import AnalysisException, PySparkException

    try:
        yield
    except AnalysisException as error:
        raise InputError(f"Spark cannot read the table: {_cause(error)}") from error
    except (Py4JError, PySparkException) as error:
        raise SiteFailed(f"{opening}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    """The innermost line of a stack trace that names an error."""
    text = str(error)
    named = re.findall(r"(?m)^\s*(?:Caused by: |: )?[\w.]+(?:Error|Exception|Failed): (.+)", text)
    in_python = re.findall(r"(?m)^\s*[\w.]+(?:Error|Failed): .+", text)
    return str((in_python or named or text.splitlines()[:1] or [type(error).__name__])[-1]).strip()[:500]


def _running_session(sources: Iterable[Any]) -> Any:
    from pyspark.sql import DataFrame, SparkSession

    frames = [source for source in sources if is_frame(source)]
    for frame in frames:
        if not isinstance(frame, DataFrame) or ".connect." in type(frame).__module__ or frame.isStreaming:
            raise InputError("Pass a classic Spark DataFrame: not a stream, an RDD or one of Spark Connect.")
    if frames:
        return frames[0].sparkSession
    try:
        return SparkSession.active()
    except RuntimeError:
        return None


def _start(master: Any) -> Any:
    from pyspark.sql import SparkSession

    if not _MASTER.fullmatch(master):
        raise InputError(
            f"--spark takes a master, such as local[*], spark://HOST:7077 or yarn, not {master!r}."
        )
    builder = SparkSession.builder.master(master)
    if "PYSPARK_GATEWAY_PORT" not in os.environ:  # which spark-submit sets
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        if _ON_THIS_MACHINE.fullmatch(master):
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        builder = builder.appName("farflung").config(map=settings(master))
    return builder.getOrCreate()


def _check_executors(context: Any) -> None:
    """Spark waits for executors without end, and its own warning is in the log that we turn off."""
    waiting = f"farflung: {context.master} has not given this job an executor yet; check its workers"
    notice = threading.Timer(_PATIENCE, print, [waiting], {"file": sys.stderr})
    notice.start()
    try:
        probe = context.parallelize(["farflung"], 1)
        (version,) = probe.map(lambda name: find_spec(name) and __import__(name).__version__).collect()
    finally:
        notice.cancel()
    if version != farflung.__version__:
        raise InputError(
            f"Install farflung {farflung.__version__} in the executors' Python, which PYSPARK_PYTHON names. "
            f"They have {version or 'none'}."
        )
