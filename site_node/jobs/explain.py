"""Site half of the last step of `top`: each outlier's id, its reasons and its weight at this site."""

import numpy as np

from anomaly_math.neighbours.contrast import contrast
from anomaly_math.neighbours.lists import new_lists, tighten, tighten_by_all_pairs, weigh
from anomaly_math.neighbours.metric import FIRST_LEVEL, MISSING
from anomaly_math.runtime.kernel import Floats, Ints
from protocol.errors import ProtocolError
from protocol.messages.columns import CategoryColumn
from protocol.messages.top import Definition, Explain, Explanation, Explanations
from site_node.jobs.state import SiteJob, answer
from site_node.scoring.features import blank_point, coordinates
from site_node.scoring.reasons import reasons_by_column

_BATCH_CELLS = 1 << 19
_FEWEST_FOR_INDEX = 16  # for fewer rows, comparing all pairs is quicker than building the index


@answer.register
def explain(request: Explain, job: SiteJob) -> Explanations:
    rows = np.array(request.rows, np.int64)
    if (rows >= len(job.table)).any():
        raise ProtocolError("asked about a row that this site does not have")
    neighbours = min(max(request.definition.k, job.min_group), len(job.table) + 1)
    size = max(_BATCH_CELLS // max(neighbours, job.space.width), 1)
    if len(rows) >= _FEWEST_FOR_INDEX:
        job.index()  # one index then serves all the batches
    batches = (
        _explain(job, rows[start : start + size], request.definition) for start in range(0, len(rows), size)
    )
    return Explanations(rows=tuple(each for batch in batches for each in batch))


def nearest_rows(job: SiteJob, points: Floats, count: int, skip: Ints) -> tuple[Floats, Ints]:
    """Each point's `count` nearest distances at this site, and the rows that they lead to, or -1."""
    lists, neighbours = new_lists(len(points), count), np.full((len(points), count), -1)
    if len(points) >= _FEWEST_FOR_INDEX or job.has_index:
        tighten(job.index(), points, lists, skip=skip, rows=neighbours)
    else:
        tighten_by_all_pairs(job.points, job.metric, points, lists, skip=skip, rows=neighbours)
    return lists, neighbours


def _explain(job: SiteJob, rows: Ints, definition: Definition) -> list[Explanation]:
    """Compares each row with its nearest rows at this site, or with all sites' mean if there are too few."""
    points, others = job.points[rows], len(job.points) - 1
    count = max(min(max(definition.k, job.min_group), others), 1)
    lists, neighbours = nearest_rows(job, points, count, skip=rows)
    reasons = reasons_by_column(job.table, job.space, rows, *_contrasted(job, points, neighbours), "similar")
    weights = weigh(lists[:, : definition.k], definition.weight).tolist()
    return [
        Explanation(
            row=row,
            id=job.table.ids.cell(row) if job.table.ids else None,
            local_weight=weights[at] if others >= definition.k else None,
            reasons=reasons[at],
            source_row=None if job.table.source_rows is None else int(job.table.source_rows[row]),
        )
        for at, row in enumerate(rows.tolist())
    ]


def _contrasted(job: SiteJob, points: Floats, neighbours: Ints) -> tuple[Floats, Floats]:
    """What is usual around each point in each column, and that column's part of its distances."""
    space, others, overall = job.space, job.points, blank_point(job.space)
    if len(others) <= job.min_group:
        others, neighbours = overall[None], np.zeros((len(points), 1), np.int64)
    nearby, parts = contrast(job.metric, points, others, neighbours)
    numbers, overall = points[:, : nearby.shape[1]], overall[: nearby.shape[1]]
    # The neighbours of an extreme number are extreme too, so there the mean over all sites says more.
    means = np.where(np.abs(numbers - overall) > np.abs(numbers - nearby), overall, nearby)
    with np.errstate(over="ignore"):
        usual = [means * [each.scale for each in space.numbers] + [each.centre for each in space.numbers]]
    for place, column in enumerate(space.categories, start=nearby.shape[1]):
        usual.append(_commonest(others[neighbours, place].astype(np.int64), column)[:, None])
    places = coordinates(space)
    return np.hstack(usual)[:, places], parts[:, places]


def _commonest(codes: Ints, column: CategoryColumn) -> Floats:
    """The commonest level in each row of codes, or -1. A missing cell counts for each level by its share."""
    size = FIRST_LEVEL + len(column.levels)
    cells = codes + size * np.arange(len(codes))[:, None]
    counts = np.bincount(cells.ravel(), minlength=size * len(codes)).reshape(-1, size)
    votes = counts[:, FIRST_LEVEL:] + counts[:, [MISSING]] * np.array(column.shares)
    commonest: Floats = np.pad(votes, ((0, 0), (1, 0))).argmax(axis=1) - 1.0
    return commonest
