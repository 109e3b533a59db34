"""Estimates from noisy figures. Each keeps what stands out from the known noise, and shrinks the rest.

A root R of a covariance C has C = R'R. A root of one line is a diagonal, for columns taken as unrelated.
"""

import math

import numpy as np

from anomaly_math.arrays import Floats

_FLOOR = 0.3  # of the noise in an eigenvalue: a direction may be thinner, but the sums cannot tell
_THINNEST = 1e-3


def shrunk(lines: Floats, noise: float, least: float = 0) -> Floats:
    """James and Stein's estimate of each line, whose entries have noise of that deviation."""
    return np.asarray(lines * _gains(lines, noise, least)[:, None])


def _gains(lines: Floats, noise: float, least: float) -> Floats:
    squares = np.maximum(np.square(lines).sum(axis=1), 1e-200)
    return np.asarray(np.maximum(1 - noise**2 * lines.shape[1] / squares, least))


def overall_root(root: Floats, centroids: Floats, counts: Floats) -> Floats:
    """Of the covariance within groups and between them together, with no direction too thin to widen."""
    shares = counts / counts.sum()
    parts = np.vstack([root, (centroids - shares @ centroids) * np.sqrt(shares)[:, None]])
    if len(root) == 1:
        return np.asarray(np.sqrt(np.square(parts).sum(axis=0, keepdims=True) + _THINNEST))
    return np.linalg.cholesky(parts.T @ parts + _THINNEST * np.eye(len(root)), upper=True)


def refined_root(root: Floats, covariance: Floats, noise: float, least_gain: float) -> Floats:
    """`covariance` is of points whitened by `root`, with noise of that deviation off its diagonal.

    What does not stand out from the noise changes the root only by the share `least_gain`. Noise
    pushes eigenvalues apart, so each is moved back by the others' push (Bun, Bouchaud and Potters).
    """
    sphere = np.eye(len(root))
    gain = _gains((covariance - sphere).reshape(1, -1), noise, least_gain)[0]
    variances, directions = np.linalg.eigh(sphere + gain * (covariance - sphere))
    noise *= gain
    gaps = variances[:, None] - variances
    variances = variances - 2 * noise**2 * (gaps / (gaps**2 + noise**2 + 1e-24)).sum(axis=1)
    floor = max(_FLOOR * noise * math.sqrt(len(variances)), _THINNEST)
    deviations = np.sqrt((variances + np.hypot(variances, 2 * floor)) / 2)
    return np.asarray((deviations[:, None] * directions.T) @ root)


def refined_diagonal(root: Floats, sizes: Floats, noise: float) -> Floats:
    """`sizes` is one line: the mean size of each column of points whitened by `root`."""
    level = sizes.sum() / max(sizes.size, 1)
    sizes = np.maximum(level + shrunk(sizes - level, noise), max(min(noise / 2, 0.25), _THINNEST))
    return np.asarray(root * sizes * math.sqrt(math.pi / 2))


def coloured(white: Floats, root: Floats) -> Floats:
    """Points of the root's covariance, from white ones."""
    return white * root if len(root) == 1 else (root.T @ white.T).T  # stored by column


def seeds(root: Floats, count: int, random: np.random.Generator) -> Floats:
    """Offsets from the mean for the first centroids: all equally far, or the nearest would take most rows."""
    draws = coloured(random.normal(size=(count, root.shape[1])), root)
    lengths = np.linalg.norm(draws, axis=1, keepdims=True)
    return np.asarray(draws * np.median(lengths) / np.maximum(2 * lengths, 1e-300))


def shares_of(counts: Floats, noise: float) -> Floats:
    """A count within the noise is taken as none, unless all are."""
    kept = np.where(counts > 2.25 * noise, counts, 0)
    kept = kept if kept.any() else np.asarray(counts == counts.max(), np.float64)
    return np.asarray(kept / kept.sum())
