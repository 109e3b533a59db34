"""Site half of the last step of `top`: each outlier's id, its reasons and its weight at this site."""

import numpy as np

from anomaly_math.exposure.steps import steps_around
from anomaly_math.neighbours.contrast import contrast
from anomaly_math.neighbours.lists import new_lists, tighten, tighten_by_all_pairs, weigh
from anomaly_math.neighbours.metric import FIRST_LEVEL, MISSING
from anomaly_math.runtime.kernel import Floats, Ints
from protocol.errors import ProtocolError
from protocol.messages.columns import CategoryColumn
from protocol.messages.top import Definition, Explain, Explanation, Explanations
from site_node.jobs.state import SiteJob, answer
from site_node.jobs.top import held_values
from site_node.privacy.exposure.secrets import Secrets
from site_node.scoring.features import blank_point, coordinates
from site_node.scoring.reasons import reasons_by_column

_BATCH_CELLS = 1 << 19
_FEWEST_SECRET = 5
_FEWEST_FOR_INDEX = 16  # for fewer rows, comparing all pairs is quicker than building the index


@answer.register
def explain(request: Explain, job: SiteJob) -> Explanations:
    rows = np.array(request.rows, np.int64)
    if (rows >= len(job.table)).any():
        raise ProtocolError("asked about a row that this site does not have")
    neighbours = min(similar_rows(request.definition.k, job.min_group), len(job.table) + 1)
    size = max(_BATCH_CELLS // max(neighbours, job.space.width), 1)
    if len(rows) >= _FEWEST_FOR_INDEX:
        job.index()  # one index then serves all the batches
    batches = (
        _explain(job, rows[start : start + size], request.definition) for start in range(0, len(rows), size)
    )
    return Explanations(rows=tuple(each for batch in batches for each in batch))


def similar_rows(k: int, min_group: int) -> int:
    """How many rows a usual value is taken from. Two jobs' means then never differ by only a few rows."""
    return -(-k // min_group) * min_group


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
    count = max(min(similar_rows(definition.k, job.min_group), others), 1)
    lists, neighbours = nearest_rows(job, points, count, skip=rows)
    reasons = reasons_by_column(job.table, job.space, rows, *_contrasted(job, points, neighbours))
    weights = _local_weights(job, points, lists[:, : definition.k].copy(), definition)
    return [
        Explanation(
            row=row,
            id=job.table.ids.cell(row) if job.table.ids else None,
            local_weight=weights[at] if others >= definition.k and weights[at] < np.inf else None,
            reasons=reasons[at],
            source_row=None if job.table.source_rows is None else int(job.table.source_rows[row]),
        )
        for at, row in enumerate(rows.tolist())
    ]


def _local_weights(job: SiteJob, points: Floats, lists: Floats, definition: Definition) -> list[float]:
    if Secrets not in job.states:
        return list(weigh(lists, definition.weight).tolist())
    steps = steps_around(held_values(job), points, lists)
    return [float(f"{each:.3g}") for each in weigh(steps.lows / 2 + steps.highs / 2, definition.weight)]


def _contrasted(job: SiteJob, points: Floats, neighbours: Ints) -> tuple[Floats, Floats, np.ndarray]:
    """What is usual for each point in each column, that column's part of its distances, and the basis."""
    alone = np.full(len(points), len(job.points) <= job.min_group)
    if Secrets in job.states:  # the mean of rows that have left and a few others would give those few away
        secret = job.state(Secrets).are_secret(neighbours).sum(axis=1)
        alone |= (secret > 0) & (secret < min(_FEWEST_SECRET, job.min_group))
    usual, parts = np.empty((2, len(points), len(job.space.columns)))
    similar = np.zeros(usual.shape, bool)
    if not alone.all():
        usual[~alone], parts[~alone], similar[~alone] = _beside(
            job, points[~alone], job.points, neighbours[~alone]
        )
    if alone.any():
        only = np.zeros((np.count_nonzero(alone), 1), np.int64)
        usual[alone], parts[alone], _ = _beside(job, points[alone], blank_point(job.space)[None], only)
    return usual, parts, np.where(similar, "similar", "overall")


def _beside(
    job: SiteJob, points: Floats, others: Floats, neighbours: Ints
) -> tuple[Floats, Floats, np.ndarray]:
    space = job.space
    nearby, parts = contrast(job.metric, points, others, neighbours)
    numbers, overall = points[:, : nearby.shape[1]], blank_point(space)[: nearby.shape[1]]
    # The neighbours of an extreme number are extreme too, so there the mean over all sites says more.
    extreme = np.abs(numbers - overall) > np.abs(numbers - nearby)
    means, similar = np.where(extreme, overall, nearby), np.ones(points.shape, bool)
    similar[:, : nearby.shape[1]] = ~extreme
    with np.errstate(over="ignore"):
        usual = [means * [each.scale for each in space.numbers] + [each.centre for each in space.numbers]]
    for place, column in enumerate(space.categories, start=nearby.shape[1]):
        usual.append(_commonest(others[neighbours, place].astype(np.int64), column)[:, None])
    places = coordinates(space)
    return np.hstack(usual)[:, places], parts[:, places], similar[:, places]


def _commonest(codes: Ints, column: CategoryColumn) -> Floats:
    """The commonest level in each row of codes, or -1. A missing cell counts for each level by its share."""
    size = FIRST_LEVEL + len(column.levels)
    cells = codes + size * np.arange(len(codes))[:, None]
    counts = np.bincount(cells.ravel(), minlength=size * len(codes)).reshape(-1, size)
    votes = counts[:, FIRST_LEVEL:] + counts[:, [MISSING]] * np.array(column.shares)
    commonest: Floats = np.pad(votes, ((0, 0), (1, 0))).argmax(axis=1) - 1.0
    return commonest
