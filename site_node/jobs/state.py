"""One job's state at one site, and the dispatch of requests to the site halves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, singledispatch
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from anomaly_math.neighbours.blocks import Blocks, build_blocks
from anomaly_math.neighbours.metric import Metric
from protocol.errors import ProtocolError
from protocol.limits import DEFAULT_MIN_GROUP
from protocol.messages.base import Reply, Request
from protocol.messages.columns import FeatureSpace, TableOptions
from protocol.messages.top import ROW_BITS
from site_node.jobs.memory import check_room_for_rows
from site_node.scoring.features import coded_rows, metric_of
from site_node.tables.table import Table

StateT = TypeVar("StateT")


@dataclass
class SiteJob:
    """All state is a function of the table and the requests so far: no clock and no unseeded choice."""

    load: Callable[[TableOptions], Table]
    min_group: int = DEFAULT_MIN_GROUP
    site: int = 0
    pairs: int = 0  # distances computed, for benchmarks
    states: dict[type, Any] = field(default_factory=dict)  # with `site`, all that requests change
    _index: Blocks | None = field(default=None, init=False)

    def keep(self, state: object) -> None:
        self.states[type(state)] = state

    def state(self, kind: type[StateT]) -> StateT:
        """What an earlier request of this job left behind."""
        if kind not in self.states:
            raise ProtocolError(f"request out of order: the job has no {kind.__name__} yet")
        state: StateT = self.states[kind]
        return state

    @property
    def table(self) -> Table:
        return self.state(Table)

    @property
    def space(self) -> FeatureSpace:
        return self.state(FeatureSpace)

    def hold(self, points: NDArray[np.float64], keys: NDArray[np.int64] | None = None) -> None:
        """Search these points, which were encoded elsewhere. Those of other sites bring their keys."""
        self.points = points
        if keys is not None:
            self.keys = keys

    @cached_property
    def points(self) -> NDArray[np.float64]:
        check_room_for_rows(len(self.table), len(self.space.columns))
        return coded_rows(self.table, self.space)

    @cached_property
    def metric(self) -> Metric:
        return metric_of(self.space)

    @cached_property
    def keys(self) -> NDArray[np.int64]:
        """Each point's identity over all sites, ascending."""
        first = self.site << ROW_BITS
        return np.arange(first, first + len(self.points))

    def index(self) -> Blocks:
        """Built on the first call, and then kept with the rows."""
        self._index = self._index or build_blocks(self.points, self.metric)
        return self._index

    @property
    def has_index(self) -> bool:
        return self._index is not None


@singledispatch
def answer(request: Request[Any], job: SiteJob) -> Reply:
    """Each site half registers its requests here. Import it from `dispatch`, which loads them all."""
    raise ProtocolError(f"no site half answers {type(request).__name__}")
