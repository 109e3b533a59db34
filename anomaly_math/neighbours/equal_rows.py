"""Finds the rows that are equal, and so can share one search."""

from collections.abc import Iterator

import numpy as np

from anomaly_math.neighbours.blocks import Blocks
from anomaly_math.runtime.kernel import Ints

_SLAB_CELLS = 1 << 19  # equal rows are near each other in the index, so few are missed between slabs


def equal_rows(blocks: Blocks, positions: Ints, size: int) -> Iterator[tuple[Ints, Ints]]:
    """Batches of up to `size` distinct rows with their copies: positions, and ascending labels for them."""
    columns = blocks.points.shape[1]
    slab_size = max(_SLAB_CELLS // columns, size)
    for start in range(0, len(positions), slab_size):
        slab = positions[start : start + slab_size]
        whole_rows = blocks.points.take(blocks.order[slab], axis=0).view(f"V{8 * columns}")[:, 0]
        _, firsts, kinds = np.unique(whole_rows, return_index=True, return_inverse=True)
        order = np.argsort(firsts[kinds], kind="stable")
        labels = firsts[kinds[order]]
        cuts = np.searchsorted(labels, np.sort(firsts)[size::size])
        yield from zip(np.split(slab[order], cuts), np.split(labels, cuts), strict=True)
