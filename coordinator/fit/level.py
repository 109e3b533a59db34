"""Sets the alert level from a sample of rows, and corrects it by private sites' real scores."""

from typing import Any, NamedTuple

import numpy as np

from anomaly_math.runtime.kernel import Floats
from anomaly_math.scoring.alert_level import (
    EDGES,
    corrected_level,
    count_above,
    fences_of,
    level_of,
    lift,
    quantile,
)
from anomaly_math.scoring.axes import typical
from anomaly_math.scoring.neighbours import Yardstick
from coordinator.sites import Job
from protocol.messages.fit import CountRealScores, MeasureRows
from protocol.messages.model import FederatedModel

_SAMPLED_ALERTS = 300  # so that sampling moves the alert rate by about 6% of itself
_LEAST_SAMPLE, _MOST_SAMPLED = 100, 400_000
_LEAST_GAP = 0.25  # deviations; in a table of few distinct rows, the percentiles may be equal
_CLEAR = 4  # times the noise; fewer alerts than this cannot hold the rate within twofold
_MOST_DOUBT = 0.05  # a site's rate is left blank if it could be off by more

Alerts = dict[str, Any]  # fields of a site's summary


class _Sample(NamedTuple):
    measures: Floats
    sites: Any
    unseen: Floats
    weights: Floats  # how many rows each stands for

    @property
    def seen(self) -> Floats:
        return self.weights * (1 - self.unseen)

    def rates(self, flags: Any) -> list[Alerts]:
        rates = np.bincount(self.sites, self.seen * flags) / np.bincount(self.sites, self.seen)
        return [{"alert_rate": rate} for rate in rates.tolist()]


def with_level(
    job: Job, rows: dict[str, int], model: FederatedModel, rate: float | None
) -> tuple[FederatedModel, list[Alerts]]:
    """With no `rate`, the vote keeps the paper's threshold."""
    sample = _sample(job, rows, model, rate or 0.01)
    if model.neighbourhood:
        return _with_yardsticks(model, sample, np.array(list(rows.values())), rate or 0.01)
    (scores,) = sample.measures
    level = level_of(scores[sample.unseen == 0], sample.weights[sample.unseen == 0], rate) if rate else 1.0
    lifted = level * lift(scores, sample.weights, sample.unseen)
    return model.model_copy(update={"level": lifted}), sample.rates(scores > level)


def with_real_level(
    job: Job, rows: dict[str, int], model: FederatedModel, rate: float | None, alerts: list[Alerts]
) -> tuple[FederatedModel, list[Alerts]]:
    """A stand-in's tails are not its table's, so each private site spends a question on its real scores."""
    requests = {
        name: CountRealScores(model=_for_site(model, place), site=name, edges=EDGES)
        for place, name in enumerate(rows)
    }
    replies, level, drowned = list(job.ask(requests).values()), 1.0, False
    factors = np.array(
        [count / each.rows if each.rows else 0 for count, each in zip(rows.values(), replies, strict=True)]
    )
    if rate and factors.any():
        factors /= factors[factors > 0].mean()
        noise = float(np.linalg.norm(factors * [each.noise for each in replies]))
        counted = float(factors @ [each.rows for each in replies])
        level = corrected_level(factors @ [each.counts for each in replies], noise, counted, rate)
        drowned = rate * counted < _CLEAR * noise
    told = []
    for reply, made_up in zip(replies, alerts, strict=True):
        doubt = 2 * reply.noise * max(int((level < EDGES).sum()), 1) ** 0.5 / max(reply.rows, 1)
        share = min(max(float(count_above(reply.counts, level)) / max(reply.rows, 1), 0), 1)
        if not reply.rows:
            told.append(made_up | {"few_alerts": True, "counted": False})
        elif doubt > _MOST_DOUBT:
            told.append({"rough_rate": made_up["alert_rate"], "counted": True})
        else:
            told.append({"alert_rate": share, "few_alerts": True, "counted": True})
    told = [each | {"drowned": drowned} for each in told]
    return model.model_copy(update={"level": model.level * level}), told


def _for_site(model: FederatedModel, place: int) -> FederatedModel:
    """All that it takes to score one site's rows."""
    return (
        model.model_copy(update={"members": model.members[place : place + 1]})
        if model.neighbourhood
        else model
    )


def _sample(job: Job, rows: dict[str, int], model: FederatedModel, rate: float) -> _Sample:
    share = min(_SAMPLED_ALERTS / rate, _MOST_SAMPLED) / sum(rows.values())
    requests = {
        name: MeasureRows(model=_for_site(model, place), sample=max(round(share * count), _LEAST_SAMPLE))
        for place, (name, count) in enumerate(rows.items())
    }
    replies = list(job.ask(requests).values())
    sizes = np.array([each.measures.shape[1] for each in replies])
    return _Sample(
        np.hstack([each.measures for each in replies]),
        np.repeat(np.arange(len(sizes)), sizes),
        np.concatenate([np.arange(size) < each.unseen for size, each in zip(sizes, replies, strict=True)])
        * 1.0,
        np.repeat(list(rows.values()) / sizes, sizes),
    )


def _with_yardsticks(
    model: FederatedModel, sample: _Sample, rows: Floats, rate: float
) -> tuple[FederatedModel, list[Alerts]]:
    assert model.neighbourhood
    distances, repairs, parts, own_distances, own_repairs, columns = sample.measures
    parts, count = parts.astype(np.int64), len(model.neighbourhood.stretches)
    logs = np.log(_stretches(distances, sample, rows))[sample.sites]
    by_part = np.exp(
        np.bincount(parts, sample.weights * logs, count)
        / np.bincount(parts, sample.weights, count).clip(1e-9)
    )
    by_site = _stretches(own_distances, sample, rows)
    anywhere, _ = _yardstick(distances / by_part[parts], repairs, sample, rate)
    at_site, flags = _yardstick(own_distances / by_site[sample.sites], own_repairs, sample, rate)
    found = {
        "stretches": by_part.clip(1, 1e9),
        "fences": fences_of(
            own_repairs, columns.astype(np.int64), sample.weights, len(model.space.columns), rate
        ),
        "anywhere": tuple(anywhere),
        "at_site": tuple(at_site),
    }
    members = tuple(
        member.model_copy(update={"stretch": each})
        for member, each in zip(model.members, by_site.tolist(), strict=True)
    )
    changes = {"members": members, "neighbourhood": model.neighbourhood.model_copy(update=found)}
    return model.model_copy(update=changes), sample.rates(flags)


def _stretches(distances: Floats, sample: _Sample, rows: Floats) -> Floats:
    """How many times a typical site's each site's median distance is, and at least 1."""
    own = np.split(distances, np.cumsum(np.bincount(sample.sites))[:-1])
    medians = np.array([np.median(each) for each in own]) + _LEAST_GAP
    return np.asarray((medians / typical(medians, rows)).clip(1, 1e9))


def _yardstick(distances: Floats, repairs: Floats, sample: _Sample, rate: float) -> tuple[Yardstick, Any]:
    """Made for the rows that shaped the model, and lifted for the unseen. Also returns which are flagged."""
    marks = []
    for values in (distances, repairs):
        middle, high = (quantile(values, sample.seen, share) for share in (0.5, 0.9))
        marks += [middle, max(high - middle, _LEAST_GAP)]
    values = Yardstick._make([*marks, 1]).values(distances, repairs)
    alert = level_of(values[sample.unseen == 0], sample.weights[sample.unseen == 0], rate)
    farther, worse = (lift(each, sample.weights, sample.unseen) for each in (distances, repairs))
    # Repair's gap stays, since a far cell is no farther in an unseen row.
    lifted = np.multiply(marks, [farther, farther, worse, 1]).clip(max=1e100)
    return Yardstick._make([*lifted.tolist(), alert]), values > alert
