"""Picks a result's template, fills it in and writes the page."""

import os
from functools import cache

from jinja2 import Environment

from farflung import __version__
from farflung.api import noisy_counts
from farflung.api.compare_result import CompareResult
from farflung.api.model import Model
from farflung.api.score_result import ScoreResult
from farflung.api.top_result import TopResult
from farflung.evaluation.experiment import Evaluation
from farflung.report import comparison, figures, findings
from protocol.errors import InputError
from site_node.output.pages import environment
from site_node.output.whole_files import replacing

Result = CompareResult | TopResult | Model | ScoreResult | Evaluation

_JOBS = {
    CompareResult: "compare",
    TopResult: "top",
    Model: "fit",
    ScoreResult: "score",
    Evaluation: "evaluate",
}


def write_report(path: str | os.PathLike[str], result: Result) -> None:
    """Write the result of any job as one page that loads nothing else.

    An existing file is replaced whole or not at all.
    """
    if type(result) not in _JOBS:
        raise InputError(
            f"A report needs the result of compare, top, fit, score or evaluate, not {type(result).__name__}."
        )
    job = _JOBS[type(result)]
    page = _environment().get_template(f"{job}.html").render(job=job, result=result)
    with replacing(path, binary=True) as file:
        file.write(page.encode(errors="replace"))  # a site is named by its file, whose name may not be text


@cache
def _environment() -> Environment:
    return environment(
        "farflung.report",
        version=__version__,
        comparison=comparison,
        figures=figures,
        findings=findings,
        noisy=noisy_counts,
    )
