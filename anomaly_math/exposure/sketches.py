"""Small sketches of multisets, whose difference can be listed if it is small.

They are invertible Bloom lookup tables (Goodrich and Mitzenmacher). Sites store them: never change them.
"""

from collections import Counter

import numpy as np

from anomaly_math.runtime.kernel import Ints, kernel, step

ITEM_BITS = 40  # so that a count times an item fits in 64

_BANKS, _BUCKETS = 4, 256
SHAPE = (_BANKS, _BUCKETS, 3)  # each bucket sums its items' counts, the items, and a check of them


def items_of(words: Ints) -> Ints:
    """Hashes 64-bit words to items."""
    items = np.empty(len(words), np.int64)
    _hash_all(np.ascontiguousarray(words), items)
    return items


def sketch(items: Ints, count: int = 1) -> Ints:
    table = np.zeros(SHAPE, np.int64)
    _add(items, count, table)
    return table


def listed(difference: Ints) -> Counter[int] | None:
    """Each item with its count, which may be negative. None if more than about 700 items differ."""
    left, found = difference.copy(), Counter[int]()
    while left.any():
        counts, sums, checks = left[left[:, :, 0] != 0].T
        items = sums // counts
        alone = (items * counts == sums) & (items_of(items) * counts == checks)
        if not alone.any():
            return None
        for item, count in dict(zip(items[alone].tolist(), counts[alone].tolist(), strict=True)).items():
            found[item] += count
            _add(np.array([item]), -count, left)
    return found


@step
def _hashed(word: int) -> int:
    state = np.uint64(word) + np.uint64(0x243F6A8885A308D3)
    for _ in range(3):
        state = (state ^ state >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64(state >> np.uint64(64 - ITEM_BITS)))


@kernel
def _hash_all(words: Ints, items: Ints) -> None:
    for at in range(len(words)):
        items[at] = _hashed(words[at])


@kernel
def _add(items: Ints, count: int, table: Ints) -> None:
    for item in items:
        check = _hashed(item)
        for bank in range(_BANKS):
            bucket = item >> 8 * bank & _BUCKETS - 1
            table[bank, bucket, 0] += count
            table[bank, bucket, 1] += count * item
            table[bank, bucket, 2] += count * check
