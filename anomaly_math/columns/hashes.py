"""64-bit hashes of texts and of rows. Sites store them for ever, so they must never change."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from anomaly_math.runtime.kernel import Floats, Ints, kernel, read_only, step

Hashes = NDArray[np.uint64]

_AT_ONCE = 1 << 18
_START = np.uint64(0x243F6A8885A308D3)
_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def hash_texts(texts: Sequence[str]) -> Hashes:
    """Equal for what an export may turn an id into: AB7 and ab7; 007, 7 and 7.0."""
    hashes = np.empty(len(texts), np.uint64)
    for start in range(0, len(texts), _AT_ONCE):
        some = texts[start : start + _AT_ONCE]
        letters = np.frombuffer("".join(some).encode("utf-32-le", "surrogatepass"), "<u4")
        ends = np.fromiter(map(len, some), np.int64, len(some)).cumsum()
        _hash_texts(letters, ends, hashes[start : start + _AT_ONCE])
    return hashes


def hash_numbers(numbers: Floats, columns: Ints) -> Hashes:
    """Of each row's cells in these columns."""
    hashes = np.empty(len(numbers), np.uint64)
    _hash_numbers(read_only(numbers), columns, hashes)
    return hashes


def combined(hashes: Hashes, more: Hashes) -> Hashes:
    mixed: Hashes = (hashes * _FACTOR ^ more) * _FACTOR
    return mixed ^ mixed >> _HALF


@step
def _mixed(state: np.uint64, word: np.uint64) -> np.uint64:
    state = (state ^ word) * _FACTOR
    state = (state ^ state >> _HALF) * _FACTOR
    return state ^ state >> _HALF


@kernel
def _hash_texts(letters: NDArray[np.uint32], ends: Ints, hashes: Hashes) -> None:
    for text in range(len(ends)):
        start, end = ends[text - 1] if text else 0, ends[text]
        if end - start > 2 and letters[end - 2] == ord(".") and letters[end - 1] == ord("0"):
            end -= 2
        while end - start > 1 and letters[start] == ord("0"):
            start += 1
        state = _START
        for at in range(start, end):
            letter = np.int64(letters[at])
            state = _mixed(state, np.uint64(letter + 32 * (ord("A") <= letter <= ord("Z"))))
        hashes[text] = state


@kernel
def _hash_numbers(numbers: Floats, columns: Ints, hashes: Hashes) -> None:
    for row in range(len(numbers)):
        state = _START
        for column in columns:
            cell = numbers[row, column]
            state = _mixed(state, np.float64(np.inf if cell != cell else cell + 0.0).view(np.uint64))
        hashes[row] = state
