"""The charts of each job."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anomaly_math.runtime.kernel import Floats
from coordinator.top.explain import Outlier
from coordinator.top.standings import Round
from farflung.api.model import Model
from farflung.api.score_result import ScoreResult
from farflung.api.top_result import TopResult
from farflung.evaluation.experiment import Evaluation
from farflung.report.charts import Axis, Chart, Series
from farflung.report.findings import contenders
from farflung.report.projection import project, thinned
from protocol.messages.columns import FeatureSpace
from protocol.messages.model import SolvingSet
from site_node.output.filters import cell, counted, figure
from site_node.scoring.features import expanded
from site_node.scoring.neighbours import centroids_of
from site_node.scoring.scorer import FlaggedRow

_MOST_MARKS = 1_000  # of one kind on a map
_MOST_LOOKS = 12  # more sites than this cannot be told apart by colour and shape
_MOST_LABELS = 10
_MOST_MARKED_ROUNDS = 30
_LONG_TAIL = 100  # times the median distance from the average row; beyond it a linear map is one blot


@dataclass(frozen=True)
class Map:
    chart: Chart
    kept: float  # as in Projection


def top_map(result: TopResult) -> Map | None:
    listed = {point.tobytes() for point in result.points[:_MOST_MARKS]}
    weighed = thinned(result.candidate_points, _MOST_MARKS)
    space, unlisted = result.agreement.space, weighed[[each.tobytes() not in listed for each in weighed]]
    others = Series("Other candidates", expanded(unlisted, space), "faint")
    return _map(space, _listed(result.outliers, expanded(result.points[:_MOST_MARKS], space)), [others])


def score_map(result: ScoreResult) -> Map | None:
    if not result.worst:
        return model_map(result.model)
    points = np.array([row.point for row in result.worst[:_MOST_MARKS]])
    return _map(result.model.stored.space, _listed(result.worst, points), [_backdrop(result.model)])


def model_map(model: Model) -> Map | None:
    stored = model.stored
    if isinstance(stored, SolvingSet) or len(stored.members) > _MOST_LOOKS:
        return _map(stored.space, [replace(_backdrop(model), look=0)])
    sites = [each.site for each in model.sites if each.detector]
    series = []
    for look, (site, member) in enumerate(zip(sites, stored.members, strict=True)):
        tips = [f"{site}: a group of {counted(rows, 'row')}" for rows in member.model.counts.tolist()]
        series.append(Series(site, centroids_of(stored, member), look, tips=tips))
    return _map(stored.space, series)


def rounds(history: Sequence[Round]) -> list[Chart]:
    def line(name: str, field: str, look: int) -> Series:
        pairs = [(each.number, value) for each in history if (value := getattr(each, field)) is not None]
        tips = [f"Round {number}: {figure(value)}" for number, value in pairs]
        points = np.array(pairs, float).reshape(-1, 2)
        return Series(name, points, look, line=True, marks=len(history) <= _MOST_MARKED_ROUNDS, tips=tips)

    bound = line("Lower bound", "lower_bound", 0)
    rows = [line("Active at the round's start", "active_rows", 0), line("Weighed so far", "rows_sent", 1)]
    x = Axis("round", 1, len(history), whole=True)
    counts = np.concatenate([each.points[:, 1] for each in rows])
    return [
        Chart("Lower bound", x, Axis.around("weight", bound.points[:, 1]), [bound]),
        Chart("Active rows", x, Axis.around("rows, on a log scale", counts, knee=2), rows),
    ]


def curves(result: Evaluation) -> list[Chart]:
    def chart(title: str, field: str, x: str, y: str, chance: list[list[float]]) -> Chart:
        lines = [(each.model, getattr(each, field), look) for look, each in enumerate([combined, *pooled])]
        series = [Series(*each, line=True, marks=False) for each in lines]
        series += [Series("each site alone", getattr(each, field), "faint", True, False) for each in alone]
        series.append(Series("chance", np.array(chance), "origin", line=True, marks=False))
        return Chart(title, Axis(x, 0, 1), Axis(y, 0, 1), series)

    combined, alone, pooled = contenders(result)
    recall, base = "recall: share of anomalies found", result.test_anomalies / result.test_rows
    return [
        chart("ROC curve", "roc", "share of normal rows flagged", recall, [[0, 0], [1, 1]]),
        chart(
            "Precision and recall",
            "precision_recall",
            recall,
            "precision: share of flags that are right",
            [[0, base], [1, base]],
        ),
    ]


def _listed(rows: Sequence[Outlier | FlaggedRow], points: Floats) -> list[Series]:
    """A worklist's rows, a series a site."""
    rows = rows[:_MOST_MARKS]
    by_site = len({row.site for row in rows}) <= _MOST_LOOKS
    places: dict[str, list[int]] = {}
    for place, row in enumerate(rows):
        places.setdefault(row.site if by_site else "Rows of the worklist", []).append(place)
    return [
        Series(
            name,
            points[some],
            look,
            tips=[f"{at + 1}. {rows[at].site}, row {rows[at].row} {cell(rows[at].id)}" for at in some],
            ranks=[at + 1 for at in some if at < _MOST_LABELS],
        )
        for look, (name, some) in enumerate(sorted(places.items()))
    ]


def _backdrop(model: Model) -> Series:
    stored = model.stored
    if isinstance(stored, SolvingSet):
        return Series(
            "Rows of the solving set", expanded(thinned(stored.points, _MOST_MARKS), stored.space), "faint"
        )
    centroids = np.concatenate([centroids_of(stored, member) for member in stored.members])
    return Series("Groups of normal rows", thinned(centroids, _MOST_MARKS), "faint")


def _map(space: FeatureSpace, *kinds: list[Series]) -> Map | None:
    """The series hold points of the feature space."""
    series = [each for kind in kinds for each in kind if len(each.points)]
    if not series:
        return None
    flat = project([np.concatenate([each.points for each in kind]) for kind in kinds if kind], space)
    parts = np.split(flat.places, np.cumsum([len(each.points) for each in series])[:-1])
    series = [replace(each, points=part) for each, part in zip(series, parts, strict=True)]
    sizes = abs(flat.places).max(axis=1)
    usual = float(np.median(sizes))
    axes = []
    for title, values in zip(flat.titles, flat.places.T, strict=True):
        knee = usual if 0 < _LONG_TAIL * usual < abs(values).max() else None
        axes.append(Axis.around(f"{title} (log scale)" if knee else title, values, knee))
    origin = Series("The average row", np.zeros((1, 2)), "origin")
    return Map(Chart("Map", axes[0], axes[1], [*series, origin]), flat.kept)
