"""64-bit hashes of texts and of rows. Sites store them for ever, so they must never change."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from anomaly_math.arrays import Floats, Ints

Hashes = NDArray[np.uint64]

_AT_ONCE = 1 << 13  # rows, which then stay in the cache
_START = np.uint64(0x243F6A8885A308D3)
_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def hash_texts(texts: Sequence[str]) -> Hashes:
    """Equal for what an export may turn an id into: AB7 and ab7; 007, 7 and 7.0."""
    parts = (_hash_texts(texts[start : start + _AT_ONCE]) for start in range(0, len(texts), _AT_ONCE))
    return np.concatenate([np.empty(0, np.uint64), *parts])


def hash_numbers(numbers: Floats, columns: Ints) -> Hashes:
    """Of each row's cells in these columns."""
    hashes = np.full(len(numbers), _START)
    for start in range(0, len(numbers), _AT_ONCE):
        rows = slice(start, start + _AT_ONCE)
        cells = numbers[rows].T[columns] + 0.0  # one zero
        cells[np.isnan(cells)] = np.inf  # and one NaN
        for words in cells.view(np.uint64):
            hashes[rows] = combined(hashes[rows], words)
    return hashes


def combined(hashes: Hashes | np.uint64, more: Hashes) -> Hashes:
    mixed: Hashes = more ^ hashes
    mixed ^= mixed >> _HALF
    for _ in range(2):
        mixed *= _FACTOR
        mixed ^= mixed >> _HALF
    return mixed


def _hash_texts(texts: Sequence[str]) -> Hashes:
    """The sum of a hash of each letter with its place."""
    plain = [text.removesuffix(".0").lstrip("0").lower() for text in texts]
    lengths = np.fromiter(map(len, plain), np.int64, len(plain))
    letters = np.frombuffer("".join(plain).encode("utf-32-le", "surrogatepass"), "<u4")
    ends = lengths.cumsum()
    places = np.arange(len(letters)) - np.repeat(ends - lengths, lengths)
    sums = np.zeros(len(letters) + 1, np.uint64)
    np.cumsum(combined(_START, (places << 32 | letters).view(np.uint64)), out=sums[1:])
    return combined(_START, sums[ends] - sums[ends - lengths])
