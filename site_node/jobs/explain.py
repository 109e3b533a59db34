"""Site half of the last step of `top`: each outlier's id, its reasons and its weight at this site."""

import numpy as np

from anomaly_math.neighbours.lists import new_lists, tighten, tighten_by_all_pairs, weigh
from anomaly_math.runtime.kernel import Floats, Ints
from protocol.errors import ProtocolError
from protocol.messages.columns import FeatureSpace
from protocol.messages.top import Definition, Explain, Explanation, Explanations
from site_node.jobs.state import SiteJob, answer
from site_node.scoring.features import typical_point
from site_node.scoring.reasons import reasons_for

_BATCH_CELLS = 1 << 19
_FEWEST_FOR_INDEX = 16  # for fewer rows, comparing all pairs is quicker than building the index


@answer.register
def explain(request: Explain, job: SiteJob) -> Explanations:
    rows = np.array(request.rows, np.int64)
    if (rows >= len(job.table)).any():
        raise ProtocolError("asked about a row that this site does not have")
    neighbours = min(max(request.definition.k, job.min_group), len(job.table) + 1)
    size = max(_BATCH_CELLS // (neighbours * job.space.width), 1)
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
        tighten_by_all_pairs(job.points, points, lists, skip=skip, rows=neighbours)
    return lists, neighbours


def _explain(job: SiteJob, rows: Ints, definition: Definition) -> list[Explanation]:
    """Compares each row with its nearest rows at this site, or with all sites' mean if there are too few."""
    points, others = job.points[rows], len(job.points) - 1
    count = max(min(max(definition.k, job.min_group), others), 1)
    lists, neighbours = nearest_rows(job, points, count, skip=rows)
    around = job.points[neighbours] if others >= job.min_group else typical_point(job.space)[None, None]
    differences = around - points[:, None]
    usual = _usual(job.space, points, around[:, 0] + (around - around[:, :1]).mean(axis=1))
    reasons = reasons_for(job.table, job.space, rows, points, usual, _parts_of_distance(differences))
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


def _usual(space: FeatureSpace, points: Floats, nearby: Floats) -> Floats:
    """The neighbours of an extreme number are extreme too, so there the mean over all sites says more."""
    numbers = np.concatenate([[column.kind == "number"] * column.width for column in space.columns])
    overall = typical_point(space)
    return np.where(numbers & (np.abs(points - overall) > np.abs(points - nearby)), overall, nearby)


def _parts_of_distance(differences: Floats) -> Floats:
    """Splits each row's sum of distances among the features, in proportion to their squares.

    `differences` is (rows, neighbours, features).
    """
    squares = (differences / np.maximum(np.abs(differences).max(axis=(1, 2), keepdims=True), 1e-300)) ** 2
    lengths = np.sqrt(np.maximum(squares.sum(axis=2), 1e-300))
    parts: Floats = np.einsum("rnf,rn->rf", squares, 1 / lengths)
    return parts
