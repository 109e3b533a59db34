"""Site half of the finalists' exact weights: counts narrow the k-th distance, and a sum does the rest.

The site follows what the coordinator knows of each distance, and charges the rows that this singles out.
"""

import math
from dataclasses import dataclass

import numpy as np

from anomaly_math.exposure.steps import Steps, steps_around
from anomaly_math.runtime.kernel import Floats, Ints
from protocol.errors import ProtocolError, SiteRefused
from protocol.messages.base import Done
from protocol.messages.top import MAX_FINALISTS, SUM_BITS, CountNearer, Nearer, StartWeighing, SumNearer, Sums
from site_node.jobs.explain import nearest_rows
from site_node.jobs.state import SiteJob, answer
from site_node.jobs.top import check_candidates, held_values, own_rows
from site_node.privacy.exposure.past import Sum, Term
from site_node.privacy.exposure.secrets import LEAST_TOLD, Secrets, bits_told, would_hide

_FEW_DISTANCES = 16
_NARROWING = 8  # about how far counts narrow the last step
_MARGIN = 1.5  # for the error of an estimate


@dataclass
class Weighing:
    """Each array has a line for each finalist, and an entry for each of its nearest rows here."""

    distances: Floats
    rows: Ints
    steps: Steps
    lows: Floats  # of the interval that the coordinator knows each distance to lie in
    highs: Floats
    unit: float  # if not zero, squared distances are whole multiples of its square

    def possible_distances(self) -> Floats:
        with np.errstate(all="ignore"):
            widths = self.highs - self.lows
            by_rows = self.steps.ways_between(self.lows, self.highs)
            by_unit = 1 + widths / self.unit * ((self.highs + self.lows) / self.unit)
        possible: Floats = np.fmax(np.minimum(by_rows, by_unit), 1)
        return possible

    def bits(self) -> Floats:
        """That each distance keeps secret. Rows in one interval can swap places, so they keep fewer."""
        places, first = np.arange(self.lows.shape[1]), np.ones(self.lows.shape, bool)
        first[:, 1:] = self.lows[:, 1:] != self.lows[:, :-1]
        earlier = places - np.maximum.accumulate(first * places, axis=1)
        bits: Floats = np.log2(np.maximum(self.possible_distances() / (earlier + 1), 1))
        return bits


@answer.register
def start_weighing(request: StartWeighing, job: SiteJob) -> Done:
    finalists, held = request.candidates, held_values(job)
    check_candidates(job, finalists, request.k)
    if len(finalists.keys) > MAX_FINALISTS:
        raise ProtocolError("the batch is larger than the protocol allows")
    distances, rows = nearest_rows(job, finalists.points, request.k, own_rows(job, finalists.keys))
    steps = steps_around(held, finalists.points, distances, ways=True)
    unit = held.finest if len({column.scale for column in job.space.numbers}) < 2 else 0.0
    state = Weighing(distances, rows, steps, steps.lows.copy(), steps.highs.copy(), unit)
    _refuse_if_hopeless(state, request, job.state(Secrets))
    job.keep(state)
    return Done()


def _refuse_if_hopeless(state: Weighing, request: StartWeighing, secrets: Secrets) -> None:
    """Before any site has exposed a row for these sums."""
    inside = (state.distances <= request.candidates.reaches[:, None]) & secrets.are_secret(state.rows)
    inside[:, request.likely :] = False
    last = state.highs == np.where(inside, state.highs, 0).max(axis=1, keepdims=True)
    narrowed = inside & last & (state.possible_distances() < _NARROWING * _FEW_DISTANCES)
    open_sums = ~would_hide(np.where(inside & ~narrowed, state.bits(), 0))
    open_sums &= inside.sum(axis=1) > 2  # a lone row may well fall outside
    needed = len(set(secrets.named(state.rows[narrowed | inside & open_sums[:, None]])))
    if needed > _MARGIN * secrets.room:
        raise SiteRefused(
            f"its columns allow so few different rows that exact weights would expose some {needed:,} "
            f"rows or more, and its cap has room for {secrets.room:,}. "
            f"What should do: a smaller -n or -k, or allow_rows of {len(secrets.left) + 4 * needed}"
        )


@answer.register
def count_nearer(request: CountNearer, job: SiteJob) -> Nearer:
    state, secrets = _resumed(job, request.radii)
    nearer = [state.distances < radius[:, None] for radius in request.radii.T]
    for radius, inside in zip(request.radii.T, nearer, strict=True):
        _narrow(state, radius, inside)
    singled_out = _singled_out(state, secrets)
    exposed = {*singled_out.tolist(), *secrets.charge(singled_out)}
    secret = secrets.are_secret(state.rows)
    return Nearer(
        counts=np.concatenate([inside.sum(axis=1) for inside in nearer]),
        secret=np.concatenate([(inside & secret).sum(axis=1) for inside in nearer]),
    ).exposing(exposed)


@answer.register
def sum_nearer(request: SumNearer, job: SiteJob) -> Sums:
    state, secrets = _resumed(job, request.radii)
    inner, outer = (state.distances < radius[:, None] for radius in request.radii.T)
    for radius, inside in zip(request.radii.T, (inner, outer), strict=True):
        _narrow(state, radius, inside)
    summed, listed = inner & request.with_sums, outer & ~inner
    totals = np.array([_rounded(total) for total in np.where(summed, state.distances, 0).sum(axis=1)])
    given = np.union1d(state.rows[listed], _singled_out(state, secrets))
    exposed = {*given.tolist(), *secrets.charge(given, _as_sums(state, summed, totals, secrets))}
    # A sum that hides no row goes as its distances, so that weights tie exactly as they do on one machine.
    hides = (summed & secrets.are_secret(state.rows)).any(axis=1)
    listed |= summed & ~hides[:, None]
    return Sums(
        inside=(inner & ~listed).sum(axis=1),
        sums=np.where(hides, totals, 0.0),
        counts=listed.sum(axis=1),
        distances=state.distances[listed],
    ).exposing(exposed | set(state.rows[listed].tolist()))


def _resumed(job: SiteJob, radii: Floats) -> tuple[Weighing, Secrets]:
    state = job.state(Weighing)
    if len(radii) != len(state.rows):
        raise ProtocolError("the radii are not those of the finalists")
    return state, job.state(Secrets)


def _narrow(state: Weighing, radius: Floats, inside: np.ndarray) -> None:
    np.minimum(state.highs, radius[:, None], out=state.highs, where=inside)
    np.maximum(state.lows, radius[:, None], out=state.lows, where=~inside)


def _singled_out(state: Weighing, secrets: Secrets) -> Ints:
    """A whole step is safe as it is, and so is one that a radius only grazes."""
    with np.errstate(invalid="ignore"):
        narrowed = state.highs - state.lows < (state.steps.highs - state.steps.lows) * (1 - 1e-9)
    narrowed |= np.isinf(state.steps.highs) & ((state.highs < np.inf) | (state.lows > 0))
    rows = np.unique(state.rows[narrowed & (state.possible_distances() < _FEW_DISTANCES)])
    return rows[secrets.are_secret(rows)]


def _rounded(total: float) -> float:
    fraction, exponent = math.frexp(total)
    return math.ldexp(round(math.ldexp(fraction, SUM_BITS)), exponent - SUM_BITS)


def _as_sums(state: Weighing, summed: np.ndarray, totals: Floats, secrets: Secrets) -> list[Sum]:
    sums, bits = [], state.bits()
    for at in np.flatnonzero(summed.any(axis=1)):
        inside = summed[at]
        widths = np.minimum(state.highs[at, inside] - state.lows[at, inside], 1e303)
        terms = map(
            Term, *(each.tolist() for each in (state.distances[at, inside], widths, bits[at, inside]))
        )
        told = bits_told(float(widths.sum()), math.ldexp(totals[at], -SUM_BITS))
        names = secrets.named(state.rows[at, inside])
        sums.append(Sum(dict(zip(names, terms, strict=True)), max(told, LEAST_TOLD)))
    return sums
