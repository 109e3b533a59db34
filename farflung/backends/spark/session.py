"""Finds or starts a Spark session."""

import os
import shutil
import sys
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

import farflung
from farflung.backends.owned import Output
from farflung.backends.spark import is_frame
from farflung.backends.spark.failures import CONNECT_SECONDS, plain_failures
from farflung.backends.spark.files import Files
from farflung.backends.spark.masters import check_master, check_yarn, on_this_machine
from protocol.errors import InputError

_PATIENCE = 30  # seconds, before saying that no executor has come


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
def open_session(master: str | None, sources: Collection[Any], output: Output = None) -> Iterator[Any]:
    """A DataFrame's session, or the running one, or else a new one. Only a new one is stopped.

    The paths are checked first, since a cluster can take minutes to grant a session.
    """
    if problem := lacking():
        raise InputError(problem)
    with ExitStack() as stack:
        stack.enter_context(plain_failures())
        if session := _running_session(sources):
            _check_paths(Files.of(session.sparkContext), sources, output)
        else:
            session = stack.enter_context(_new_session(str(master), sources, output))
        context = session.sparkContext
        if master not in (None, context.master):
            raise InputError(f"Spark already runs here on {context.master}. Name that master, or stop it.")
        for name, value in _for_kernels(context).items():
            if name not in context.environment:
                context.environment[name] = value
                stack.callback(context.environment.pop, name, None)
        yield session


def settings(master: str) -> dict[str, str]:
    """For a session that spark-submit has not set up."""
    quiet = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "OFF"}
    loopback = dict.fromkeys(("spark.driver.host", "spark.driver.bindAddress"), "127.0.0.1")
    return quiet | (loopback if on_this_machine(master) else {})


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


@contextmanager
def _new_session(master: str, sources: Iterable[Any], output: Output) -> Iterator[Any]:
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    check_master(master)
    options = {"spark.master": master}
    if "PYSPARK_GATEWAY_PORT" not in os.environ:  # which spark-submit sets
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        if on_this_machine(master):
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        options |= {"spark.app.name": "farflung"} | settings(master)
    with ExitStack() as stack:
        with plain_failures(f"Spark did not start on {master}"):
            # pyspark has no public way to its JVM, or to Hadoop's settings, before a session.
            SparkContext._ensure_initialized(conf=SparkConf().setAll(list(options.items())))
            jvm = SparkContext._jvm
            if "spark.log.level" in options:  # which acts only once there is a session
                log4j = jvm.org.apache.logging.log4j
                log4j.core.config.Configurator.setRootLevel(log4j.Level.OFF)
            hadoop = jvm.org.apache.spark.deploy.SparkHadoopUtil.get().newConfiguration(jvm.SparkConf())
            hadoop.setInt("ipc.client.connect.timeout", 1000 * CONNECT_SECONDS)
            files = Files(jvm, hadoop)
            if master == "yarn":
                check_yarn(jvm, hadoop)
                files.exists(hadoop.get("fs.defaultFS") + "/")  # where Spark puts what it ships
            _check_paths(files, sources, output)
            with _notice_of_waiting(master):
                session = stack.enter_context(SparkSession.builder.config(map=options).getOrCreate())
                _check_executors(session.sparkContext)
        yield session


def _check_paths(files: Files, sources: Iterable[Any], output: Output) -> None:
    for source in sources:
        if isinstance(source, str | os.PathLike):
            files.check_source(os.fsdecode(source))
    if output:
        files.check_new_folder(os.fsdecode(output))


def _for_kernels(context: Any) -> dict[str, str]:
    """Variables for the executors' Python."""
    # Spark runs a task on each core, so a task's kernels must not take them all.
    threads = {"NUMBA_NUM_THREADS": context.getConf().get("spark.task.cpus", "1")}
    # Numba keeps kernels beside their source, or else in the home folder, which a container lacks.
    return threads | ({"XDG_CACHE_HOME": "cache"} if context.master == "yarn" else {})


@contextmanager
def _notice_of_waiting(master: str) -> Iterator[None]:
    """Spark waits for executors without end, and its own warning is in the log that we turn off."""
    waiting = f"farflung: still waiting for {master} to give this job an executor"
    notice = threading.Timer(_PATIENCE, print, [waiting], {"file": sys.stderr})
    notice.start()
    try:
        yield
    finally:
        notice.cancel()


def _check_executors(context: Any) -> None:
    probe = context.parallelize(["farflung"], 1)
    (version,) = probe.map(lambda name: find_spec(name) and __import__(name).__version__).collect()
    if version != farflung.__version__:
        raise InputError(
            f"The executors' Python, which PYSPARK_PYTHON names, needs farflung {farflung.__version__} and "
            f"has {version or 'none'}. Install it there, or ship it with the job as docs/spark.md shows."
        )
