"""Turns the stack traces of Spark and Hadoop, and their long waits, into farflung's errors."""

import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

from protocol.errors import InputError, SiteFailed

_ANSWER_SECONDS = 15
CONNECT_SECONDS = 4  # to one host, which leaves time to try its standby
_OUT_OF_SERVICE = re.compile(r"\b(Connect|\w*Timeout|NoRouteToHost|EOF|Socket|SafeMode|Standby)Exception\b")

AnswerT = TypeVar("AnswerT")


@contextmanager
def plain_failures(opening: str = "Spark failed") -> Iterator[None]:
    from py4j.protocol import Py4JError
    from pyspark.errors import AnalysisException, PySparkException

    try:
        yield
    except AnalysisException as error:
        raise InputError(f"Spark cannot read the table: {_cause(error)}") from error
    except (Py4JError, PySparkException) as error:
        file = re.search(r"while reading file (\S+?)\.?\s", str(error))
        raise SiteFailed(f"{opening}{f' on {file[1]}' if file else ''}: {_cause(error)}") from error


@contextmanager
def path_failures(opening: str) -> Iterator[None]:
    """What a file system refuses is bad input, unless it is out of service."""
    try:
        with plain_failures(opening):
            yield
    except SiteFailed as error:
        if _OUT_OF_SERVICE.search(str(error.__cause__)):
            raise SiteFailed(f"{str(error).rstrip('.')}. Is its file system running?") from error
        raise InputError(str(error)) from error


def promptly(question: Callable[[], AnswerT], server: str) -> AnswerT:
    """Hadoop's clients retry for many minutes, which suits a running job but not a first question."""
    answer: Future[AnswerT] = Future()

    def ask() -> None:
        try:
            answer.set_result(question())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()  # a pool's thread would hold up the exit
    if not wait([answer], _ANSWER_SECONDS).done:
        raise SiteFailed(f"{server} gave no answer in {_ANSWER_SECONDS} s. Is it running, and within reach?")
    return answer.result()


def _cause(error: Exception) -> str:
    """The innermost line of a stack trace that names an error."""
    text = str(error).replace("UnknownHostException: ", "UnknownHostException: no host is named ")
    named = re.findall(r"(?m)^\s*(?:Caused by: |: )?[\w.]+(?:Error|Exception|Failed)(?:\S*\))?: (.+)", text)
    in_python = re.findall(r"(?m)^\s*[\w.]+(?:Error|Failed): .+", text)
    return str((in_python or named or text.splitlines()[:1] or [type(error).__name__])[-1]).strip()[:500]
