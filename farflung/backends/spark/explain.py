"""Explains outliers of a spread table: the site half runs on them and their nearest rows alone."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from anomaly_math.runtime.kernel import Floats
from farflung.backends.spark.parts import Part, union
from farflung.backends.spark.site_tasks import job_of
from farflung.backends.spark.spread_table import SpreadTable
from protocol.limits import MAX_BATCH_CELLS
from protocol.messages.columns import FeatureSpace
from protocol.messages.top import Explain, Explanation, Explanations
from site_node.jobs import explain as site_half
from site_node.scoring.features import coded_rows


def explain(request: Explain, site: SpreadTable, space: FeatureSpace, min_group: int) -> Explanations:
    count = site_half.similar_rows(request.definition.k, min_group) + 1  # a row finds itself too
    size = max(MAX_BATCH_CELLS // (count * len(site.columns.names)), 1)

    def batch(rows: tuple[int, ...]) -> Iterator[Explanation]:
        outliers = site.gather(np.unique(rows))
        nearest = partial(_nearest, coded_rows(outliers.table, space), count, space)
        around = site.parts.map(nearest).treeReduce(lambda one, other: nearest(union([one, other])))
        small = union([outliers, around])
        places = tuple(np.searchsorted(small.rows, rows).tolist())
        reply = site_half.explain(
            Explain(definition=request.definition, rows=places), job_of(small.table, space, min_group)
        )
        return (each.model_copy(update={"row": row}) for row, each in zip(rows, reply.rows, strict=True))

    starts = range(0, len(request.rows), size)
    return Explanations(rows=tuple(each for at in starts for each in batch(request.rows[at : at + size])))


def _nearest(points: Floats, count: int, space: FeatureSpace, part: Part) -> Part:
    _, rows = site_half.nearest_rows(job_of(part.table, space), points, count, skip=np.full(len(points), -1))
    return part.take(np.unique(rows[rows >= 0]))
