"""Means and standard deviations of columns with gaps, safe from large offsets and magnitudes."""

import math
from typing import NamedTuple

import numpy as np

from anomaly_math.runtime.cores import in_pieces
from anomaly_math.runtime.kernel import Floats, kernel, read_only

_CHUNK = 1024  # fixed, so that the result does not depend on the number of cores


class Moments(NamedTuple):
    """One entry a column. A column with no values has 0 in all three."""

    present: Floats
    mean: Floats
    deviation: Floats


def column_moments(numbers: Floats) -> Moments:
    """NaN is a missing cell."""
    parts = np.zeros((3, max(-(-len(numbers) // _CHUNK), 1), numbers.shape[1]))
    in_pieces(_chunk_moments, -(-len(numbers) // _CHUNK), read_only(numbers), parts, smallest=16)
    return pooled(Moments(*parts))


def pooled(parts: Moments) -> Moments:
    """Join moments whose arrays are (parts, columns)."""
    count = parts.present.sum(axis=0)
    shares = parts.present / np.maximum(count, 1)
    origin = np.take_along_axis(parts.mean, parts.present.argmax(axis=0)[None], axis=0)[0]
    offsets = np.where(shares > 0, parts.mean - origin, 0)
    shift = (shares * offsets).sum(axis=0)
    spreads = np.hypot(parts.deviation, offsets - shift) * np.sqrt(shares)
    return Moments(count, origin + shift, np.hypot.reduce(spreads, axis=0))


@kernel
def _chunk_moments(start: int, stop: int, numbers: Floats, parts: Floats) -> None:
    for chunk in range(start, stop):
        rows = numbers[chunk * _CHUNK : (chunk + 1) * _CHUNK]
        for column in range(rows.shape[1]):
            count, origin, total, reach = 0, 0.0, 0.0, 1e-300
            for row in range(len(rows)):
                value = rows[row, column]
                if value == value:
                    origin = origin if count else value
                    count += 1
                    total += value - origin
                    reach = max(reach, abs(value - origin))
            if count:
                shift, zoom, squares = total / count, 1 / reach, 0.0
                for row in range(len(rows)):
                    offset = (rows[row, column] - origin - shift) * zoom
                    squares += offset * offset if offset == offset else 0.0
                parts[0, chunk, column], parts[1, chunk, column] = count, origin + shift
                parts[2, chunk, column] = math.sqrt(squares / count) * reach
