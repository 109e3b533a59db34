"""Picks a result's template, fills it in and writes the page."""

import base64
import hashlib
import os
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from farflung import __version__
from farflung.api.model import Model
from farflung.api.score import ScoreResult
from farflung.api.top_result import TopResult
from farflung.evaluation.experiment import Evaluation
from farflung.report import figures, findings, wording
from protocol.errors import InputError
from site_node.output.whole_files import replacing
from site_node.output.wording import BASIS_WORDS

Result = TopResult | Model | ScoreResult | Evaluation

MOST_ROWS = 1_000  # of a worklist; a browser sorts that many at once
_JOBS = {TopResult: "top", Model: "fit", ScoreResult: "score", Evaluation: "evaluate"}


def write_report(path: str | os.PathLike[str], result: Result) -> None:
    """Write the result of `top`, `fit`, `score` or `evaluate` as one page that loads nothing else.

    An existing file is replaced whole or not at all.
    """
    if type(result) not in _JOBS:
        raise InputError(
            f"A report needs the result of top, fit, score or evaluate, not {type(result).__name__}."
        )
    job = _JOBS[type(result)]
    page = _environment().get_template(f"{job}.html").render(job=job, result=result)
    with replacing(path, binary=True) as file:
        file.write(page.encode(errors="replace"))  # a site is named by its file, whose name may not be text


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(wording.FILTERS)
    environment.globals.update(
        version=__version__,
        most_rows=MOST_ROWS,
        basis_words=BASIS_WORDS,
        figures=figures,
        findings=findings,
        style=_inline("report.css"),
        script=_inline("report.js"),
    )
    return environment


def _inline(name: str) -> dict[str, Any]:
    """A file's text, and the hash by which the page's security policy admits it and nothing else."""
    text = (files(__package__) / "templates" / name).read_text(encoding="utf-8")
    return {"text": text, "hash": base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}
