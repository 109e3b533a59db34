"""What a reader would otherwise have to work out from the tables."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from coordinator.columns.roles import ColumnRole
from coordinator.score import estimate
from coordinator.top.explain import Outlier
from farflung.api.model import Model
from farflung.api.noisy_counts import can_tell
from farflung.api.score_result import ScoreResult
from farflung.api.top_result import TopResult
from farflung.evaluation.experiment import COMBINED, FOREST, GLOBAL, Evaluation
from farflung.evaluation.measures import Measures
from site_node.output.pages import MOST_ROWS
from site_node.scoring.scorer import FlaggedRow

_FAR_ABOVE = 3  # times the model's alert rate
_MOST_FURTHER = 4_000  # rows on a page, shared among the sites
_FEWEST_FLAGGED = 10  # fewer can be far above the rate by chance


class Contenders(NamedTuple):
    combined: Measures
    alone: list[Measures]
    pooled: list[Measures]


def contenders(result: Evaluation) -> Contenders:
    alone = [each for each in result.measures if each.model not in (COMBINED, GLOBAL, FOREST)]
    return Contenders(result[COMBINED], alone, [result[GLOBAL], result[FOREST]])


def outliers_by_site(result: TopResult) -> dict[str, int]:
    return dict.fromkeys(result.agreement.rows, 0) | Counter(row.site for row in result.outliers)


def unchecked_by_site(result: ScoreResult) -> dict[str, int]:
    return {site: (each.flagged or 0) - result.checked.get(site, 0) for site, each in result.counts.items()}


def further_rows(result: ScoreResult) -> list[FlaggedRow]:
    """Each site's own worst rows, beyond those that are among the worst of all."""
    ranked = {(row.site, row.row) for row in result.worst[:MOST_ROWS]}
    each = min(MOST_ROWS, max(_MOST_FURTHER // len(result.counts), 10))
    return [r for rows in result.worst_by_site.values() for r in rows[:each] if (r.site, r.row) not in ranked]


def common_reasons(rows: Sequence[Outlier | FlaggedRow]) -> list[tuple[str, int]]:
    """The columns that come first among the reasons of a good part of the rows."""
    counts = Counter(row.reasons[0].column for row in rows if row.reasons)
    return [(column, count) for column, count in counts.most_common() if count > max(len(rows) / 4, 1)]


def flagged_shares(result: ScoreResult) -> dict[str, float | None]:
    """None where a site counted no rows, or too few flags to tell."""
    counts = {site: each.counted for site, each in result.counts.items()}
    return {site: estimate(c) / c.rows if c.rows and can_tell(c) else None for site, c in counts.items()}


def busy_in_training(model: Model) -> list[str]:
    return [each.site for each in model.sites if _is_busy(each.alert_rate, each.rows, model)]


def busy_in_scoring(result: ScoreResult) -> list[str]:
    """Even at the low end of a noisy count's margin."""
    counts = {site: each.counted for site, each in result.counts.items() if each.counted.rows}
    return [s for s, c in counts.items() if _is_busy((estimate(c) - c.margin) / c.rows, c.rows, result.model)]


def _is_busy(share: float | None, rows: int, model: Model) -> bool:
    """Whether a site's rows are flagged far more often than the training rows of all sites were."""
    if not share or not model.alert_rate:
        return False
    return share > _FAR_ABOVE * model.alert_rate and share * rows >= _FEWEST_FLAGGED


def roles_of(model: Model) -> list[ColumnRole]:
    """A model file keeps only the columns that are measured."""
    return [ColumnRole(each.name, each.kind, column=each) for each in model.stored.space.columns]
