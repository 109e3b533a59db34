"""Site half of `fit`: build this site's uniform model, then judge its rows by all sites' models.

Each step works on a seeded sample of bounded size, so a large table costs little more than reading it.
"""

import numpy as np

from anomaly_math.clustering.best_model import Recipe, best_model
from anomaly_math.clustering.detectors import Parameters
from anomaly_math.clustering.geometry import FARTHEST
from anomaly_math.clustering.quality import QUALITY
from anomaly_math.clustering.shaping import steps
from anomaly_math.scoring.alert_level import Histogram, top_share_bin
from anomaly_math.scoring.diversity import pair_tables
from protocol.errors import ProtocolError
from protocol.messages.fit import (
    BuildModel,
    CompareModels,
    Comparison,
    CountRealScores,
    CountScores,
    LocalModel,
    RealScoreCounts,
    ScoreHistogram,
)
from protocol.messages.model import MAX_WHITENED, FederatedModel, UniformModel
from site_node.jobs.state import SiteJob, answer
from site_node.scoring.features import encode_rows
from site_node.scoring.scorer import groups_of, point_blocks, rule_of
from site_node.tables.sampling import sample_rows
from site_node.tables.table import Table

_BUILD_ROWS_PER_GROUP = 150
_LEAST_BUILD_ROWS = 5_000
_COMPARE_ROWS = 4_000


@answer.register
def build_model(request: BuildModel, job: SiteJob) -> LocalModel:
    settings, width = request.settings, job.space.width
    size = max(_LEAST_BUILD_ROWS, request.most_groups * max(_BUILD_ROWS_PER_GROUP, 2 * job.min_group))
    size = min(size, max(_LEAST_BUILD_ROWS, (1 << 25) // width))  # bounds the memory of a wide table
    seed = (settings.seed, job.site)
    points = encode_rows(_sample(job, job.table, size, seed), job.space)
    recipe = Recipe(
        detectors=settings.detectors,
        parameters=Parameters(settings.clusters, settings.map_side, settings.eps, settings.min_points),
        index=QUALITY[settings.quality],
        normal_share=settings.normal_share,
        groups=settings.groups,
        most_groups=request.most_groups,
        min_group=job.min_group,
        covariance=request.covariance and width <= MAX_WHITENED,
        minorities=request.minorities,
    )
    best = best_model(np.clip(points, -FARTHEST, FARTHEST, out=points), recipe, seed)
    return LocalModel(
        detector=next(name for name in settings.detectors if name == best.detector),
        model=UniformModel(**vars(best.groups)),
        left_out=len(job.table) - int(best.groups.counts.sum()),
        quality=best.quality,
        covariance=best.covariance,
        steps=None if best.covariance is None else steps(points, job.min_group),
    )


@answer.register
def compare_models(request: CompareModels, job: SiteJob) -> Comparison:
    sample = _sample_to_judge(job, request.model, _COMPARE_ROWS)
    rule, models = rule_of(request.model), groups_of(request.model)
    flags, values = [], []
    for _, points in point_blocks(sample, job.space):
        flags.append([model.scores(points) > 1 for model in models])
        values.append(rule.values(points))
    cells, scores = pair_tables(np.concatenate(flags, axis=1)).ravel(), np.concatenate(values)
    return Comparison(
        cells=(cells + job.min_group // 2) // job.min_group * job.min_group,
        typical=top_share_bin(scores, 0.1, job.min_group),
        high=top_share_bin(scores, 0.01, job.min_group),
        left_out=len(job.table) - len(sample),
    )


@answer.register
def count_scores(request: CountScores, job: SiteJob) -> ScoreHistogram:
    sample, rule = _sample_to_judge(job, request.model, request.sample), rule_of(request.model)
    scores = np.concatenate([rule.values(points) for _, points in point_blocks(sample, job.space)])
    return ScoreHistogram(**vars(Histogram.of(scores, job.min_group)), left_out=len(job.table) - len(sample))


@answer.register
def count_real_scores(request: CountRealScores, job: SiteJob) -> RealScoreCounts:
    """A half has no rows but its table, which has set the level already."""
    return RealScoreCounts(counts=np.zeros(len(request.edges) + 1), noise=0, rows=0)


def _sample_to_judge(job: SiteJob, model: FederatedModel, size: int) -> Table:
    """The true rows, since those are what the model will flag. Only their counts leave."""
    if model.space != job.space:
        raise ProtocolError("the model is not in the feature space that this job adopted")
    return _sample(job, job.table, size, (job.site,))


def _sample(job: SiteJob, table: Table, size: int, seed: tuple[int, ...]) -> Table:
    if len(table) < job.min_group:
        raise ProtocolError("this site has too few rows to take part in fit")
    return sample_rows(table, max(size, 10 * job.min_group), job.min_group, seed)
