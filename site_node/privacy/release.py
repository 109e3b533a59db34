"""Publishes one batch of rows. The caller sees to it that no row is in two batches."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from anomaly_math.arrays import Floats, Ints
from protocol.messages.release import Batch
from protocol.messages.schema import Schema
from site_node.privacy.cells import Cells
from site_node.privacy.groups import mixture_of
from site_node.privacy.noise import GROUPS_SHARE, PROFILE_SHARE, Budget
from site_node.privacy.profile import profile_of
from site_node.tables.sampling import take_rows
from site_node.tables.table import Table

_MOST_CELLS = 1 << 19  # of a larger batch, a sample says as much
_FEWEST_SAMPLED = 20_000


def publish(
    table: Table,
    schema: Schema,
    rho: float | None,
    persons: Ints | None = None,
    earlier: Sequence[Batch] = (),
) -> Batch:
    """Costs each row, or each person, the profile's and the groups' shares of `rho`.

    `persons` has equal numbers for the rows of one person. `earlier` are the batches already published.
    """
    rows = sampled_rows(len(table), len(schema.columns))
    cells = Cells.of(take_rows(table, rows), schema)
    weights = _weights(rows if persons is None else persons[rows])
    total, weights = float(weights.sum()), weights * ~cells.blank
    return Batch(
        date=f"{datetime.now(UTC):%Y-%m-%d}",
        rows=len(table),
        profile=profile_of(cells, Budget(rho and rho * PROFILE_SHARE, weights), total),
        mixture=mixture_of(cells, Budget(rho and rho * GROUPS_SHARE, weights), total, earlier),
    )


def sampled_rows(rows: int, columns: int) -> Ints:
    size = max(_MOST_CELLS // max(columns, 1), _FEWEST_SAMPLED)
    return (
        np.sort(np.random.default_rng(0).choice(rows, size, replace=False))
        if rows > size
        else np.arange(rows)
    )


def _weights(persons: Ints) -> Floats:
    _, places, counts = np.unique(persons, return_inverse=True, return_counts=True)
    return 1 / counts[places]
