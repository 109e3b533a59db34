"""`farflung.score`: count each site's flagged rows, and list the worst with their reasons."""

import os
import secrets
from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

from coordinator.score import SiteCounts, score_at_sites
from coordinator.sites import Job, Progress, check_progress, silent
from farflung.api.checked import CheckedRows, checked_at
from farflung.api.model import Model, load
from farflung.api.score_result import ScoreResult
from farflung.api.sources import as_sites, named_by_place, table_options
from farflung.api.table_arguments import TableArguments
from farflung.backends.owned import Output, OwnedSites
from protocol.errors import InputError
from protocol.messages.model import FederatedModel, SolvingSet
from site_node.output.whole_files import CannotWrite
from site_node.scoring.tally import Scoring, Tallies, Tally


def score(
    model: Model | str | os.PathLike[str],
    sources: Any,
    *,
    n: int = 20,
    output: Output = None,
    checked: CheckedRows = None,
    spark: str | None = None,
    progress: Progress = silent,
    **table: Unpack[TableArguments],
) -> ScoreResult:
    """Score every row of `sources`, a chunk at a time, and list the `n` worst flagged rows with reasons.

    `output` names a CSV file for every row's score. Site daemons write worklists of their own and return
    counts, so for them it receives the counts. If it cannot be written, the error's `result` is the result.
    `checked` holds ids to leave out of the list, or is the path of a file of them or of an earlier list.
    `sources` and `table` are as in `farflung.fit`. For the scores as an array, call `model.score`.
    """
    if not isinstance(n, int) or n < 0:
        raise InputError(f"n must be a whole number, 0 or more, not {n!r}.")
    check_progress(progress)
    model = model if isinstance(model, Model) else load(model)
    options = table_options(**table)
    ignored = [name for name in model.options.ignore if name not in model.labels]
    run = secrets.token_hex(6)

    def at_daemons(job: Job) -> ScoreResult:
        asked = options.model_copy(update={"ignore": (*options.ignore, *ignored)})
        counts = score_at_sites(job, model.stored, model.reading_options(asked), run)
        return ScoreResult(counts, [], model, list(sites.left_out), dict(job.traffic), one_owner=False)

    with as_sites(sources, spark=spark, table=table, output=output) as sites:
        progress("scoring at the sites")
        done = checked_at(sites, checked, options.id or model.options.id)
        stored = _forgetting(model.stored, named_by_place(sources, table))
        scoring = Scoring(stored, n, output is not None, ignored, done)
        if isinstance(sites, OwnedSites):
            chunks = partial(Model(model.stored, model.options).chunks, given=options)  # light, for Spark
            try:
                return _result(model, sites.names, n, sites.score(scoring, chunks, output, progress))
            except CannotWrite as error:
                error.result = _result(model, sites.names, n, error.result)
                raise
        result = sites.run(at_daemons)
    try:
        if output is not None:
            result.to_csv(output)
    except CannotWrite as error:
        error.result = result
        raise
    return result


def _forgetting(model: FederatedModel | SolvingSet, names: set[str]) -> FederatedModel | SolvingSet:
    """The first table to score need not come from the first site that was fitted."""
    if isinstance(model, SolvingSet):
        return model
    members = (each.model_copy(update={"site": ""}) if each.site in names else each for each in model.members)
    return model.model_copy(update={"members": tuple(members)})


def _result(model: Model, sites: Sequence[str], n: int, found: Tallies) -> ScoreResult:
    tallies = {site: found.get(site, Tally()) for site in sites}
    return ScoreResult(
        {site: SiteCounts(t.rows, t.flagged, missing=dict(t.missing)) for site, t in tallies.items()},
        sorted((row for each in tallies.values() for row in each.worst), key=lambda row: -row.score)[:n],
        model,
        worst_by_site={site: each.worst for site, each in tallies.items()},
        checked={site: each.checked for site, each in tallies.items() if each.checked},
    )
