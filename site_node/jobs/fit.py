"""Site half of `fit`: outline the columns, build a uniform model, help fit the mixture, and measure rows.

A daemon runs it on its stand-in. Each step takes a sample of bounded size, so a large table costs little more
than reading it.
"""

from dataclasses import dataclass

import numpy as np

from anomaly_math.clustering.best_model import Recipe, best_model
from anomaly_math.clustering.detectors import Parameters
from anomaly_math.clustering.geometry import FARTHEST
from anomaly_math.clustering.quality import QUALITY
from anomaly_math.clustering.uniform import Groups
from anomaly_math.runtime.kernel import Floats, Ints
from anomaly_math.runtime.one_thread import one_thread
from anomaly_math.scoring.axes import Axes, Outline
from anomaly_math.scoring.cells import Cells
from anomaly_math.scoring.diversity import pair_tables
from protocol.errors import ProtocolError
from protocol.messages.fit import (
    BuildModel,
    ColumnOutlines,
    CompareModels,
    Comparison,
    CountRealScores,
    LocalModel,
    MeasureRows,
    OutlineColumns,
    PartSums,
    RealScoreCounts,
    RowMeasures,
    SumParts,
)
from protocol.messages.model import UniformModel
from site_node.jobs.state import SiteJob, answer
from site_node.scoring.features import encode_rows
from site_node.scoring.judges import ByCells
from site_node.scoring.neighbours import categories_of, cells_of, codes_of, mixture_of, numbers_of
from site_node.scoring.scorer import Scorer, blocks
from site_node.tables.sampling import take_rows
from site_node.tables.table import Table

_BUILD_ROWS, _BUILD_ROWS_PER_GROUP, _BUILD_CELLS = 5_000, 150, 1 << 22
_MOST_DEALT = 500_000
_HELD_OUT = 0.2
_MOST_NORMAL = 0.95  # a logarithmic axis brings anomalies inside Tukey's fence


@dataclass(frozen=True)
class Dealt:
    """Rows in random order. The first of `seen` shape the model, and none of `unseen` do."""

    seen: Ints
    unseen: Ints
    learning: int
    axes: Axes | None
    seed: tuple[int, int]


@answer.register
def outline_columns(request: OutlineColumns, job: SiteJob) -> ColumnOutlines:
    sample = take_rows(job.table, _shuffled(job, _BUILD_ROWS, (0, 0)))
    values = categories_of(job.space).counts(codes_of(sample, job.space), np.zeros(len(sample), np.int64), 1)
    return ColumnOutlines(**vars(Outline.of(numbers_of(sample, job.space))), values=values[0])


@answer.register
def build_model(request: BuildModel, job: SiteJob) -> LocalModel:
    settings, seed = request.settings, (request.settings.seed, job.site)
    axes = Axes(**dict(request.axes)) if request.axes else None
    if axes and len(axes.units) != len(job.space.numbers):
        raise ProtocolError("the axes are not in the feature space that this job adopted")
    order = _shuffled(job, _MOST_DEALT, seed)
    held = max(min(int(_HELD_OUT * len(order)), len(order) - 3 * job.min_group), 0) * request.hold_out
    size = max(_BUILD_ROWS, request.most_groups * max(_BUILD_ROWS_PER_GROUP, 2 * job.min_group))
    size = max(min(size, _BUILD_CELLS // job.space.width), 1_000, 10 * job.min_group)
    job.keep(Dealt(order[held:], order[:held], size, axes, seed))
    recipe = Recipe(
        detectors=settings.detectors,
        parameters=Parameters(settings.clusters, settings.map_side, settings.eps, settings.min_points),
        index=QUALITY[settings.quality],
        normal_share=settings.normal_share,
        most_normal=_MOST_NORMAL if axes else 1,
        groups=settings.groups,
        most_groups=request.most_groups,
        min_group=job.min_group,
        minorities=bool(axes) and settings.normal_share is None,
    )
    best = best_model(_features(job, size), recipe, seed)
    detector = next(name for name in settings.detectors if name == best.detector)
    return LocalModel(detector=detector, model=UniformModel(**vars(best.groups)), quality=best.quality)


@answer.register
def compare_models(request: CompareModels, job: SiteJob) -> Comparison:
    points = _features(job, request.sample)
    if any(model.centroids.shape[1] != job.space.width for model in request.models):
        raise ProtocolError("a model is not in the feature space that this job adopted")
    flags = np.array([Groups(**dict(model)).scores(points) > 1 for model in request.models])
    return Comparison(cells=pair_tables(flags).ravel(), accepted=1 - flags.mean(axis=1))


@answer.register
def sum_parts(request: SumParts, job: SiteJob) -> PartSums:
    dealt = job.state(Dealt)
    if not (dealt.axes and request.parts.fits(job.space)):
        raise ProtocolError("the parts are not in the feature space that this job adopted")
    cells = cells_of(_learning(job, dealt.learning), job.space, dealt.axes)
    with one_thread():
        sums = mixture_of(request.parts, job.space).sums(cells, np.random.default_rng(dealt.seed))
    return PartSums(**sums._asdict())


@answer.register
def measure_rows(request: MeasureRows, job: SiteJob) -> RowMeasures:
    dealt, model = job.state(Dealt), request.model
    if model.space != job.space:
        raise ProtocolError("the model is not in the feature space that this job adopted")
    unseen = dealt.unseen[: max(request.sample // 4, 1)]
    sample = take_rows(job.table, np.concatenate([unseen, dealt.seen[: request.sample]]))
    if model.neighbourhood is None:
        return RowMeasures(measures=Scorer(model).scores(sample).clip(max=FARTHEST)[None], unseen=len(unseen))
    anywhere, here = (ByCells(model.neighbourhood, job.space, each) for each in (None, model.members[0]))

    def measured(cells: Cells) -> Floats:
        distances, repairs, _, misfits = here.rule.measures(cells)
        return np.array([*anywhere.rule.measures(cells)[:3], distances, repairs, misfits.argmax(axis=1)])

    found = [measured(cells_of(block, job.space, here.axes)) for block in blocks(sample, here.width)]
    return RowMeasures(measures=np.hstack(found).clip(max=FARTHEST), unseen=len(unseen))


@answer.register
def count_real_scores(request: CountRealScores, job: SiteJob) -> RealScoreCounts:
    """A half has no rows but its table, which has set the level already."""
    return RealScoreCounts(counts=np.zeros(len(request.edges) + 1), noise=0, rows=0)


def _shuffled(job: SiteJob, most: int, seed: tuple[int, int]) -> Ints:
    if len(job.table) < job.min_group:
        raise ProtocolError("this site has too few rows to take part in fit")
    return np.random.default_rng(seed).choice(len(job.table), min(len(job.table), most), replace=False)


def _learning(job: SiteJob, most: int) -> Table:
    dealt = job.state(Dealt)
    return take_rows(job.table, dealt.seen[: min(most, dealt.learning)])


def _features(job: SiteJob, most: int) -> Floats:
    sample, axes = _learning(job, most), job.state(Dealt).axes
    if axes is None:
        return encode_rows(sample, job.space).clip(-FARTHEST, FARTHEST)
    return categories_of(job.space).features(cells_of(sample, job.space, axes))
