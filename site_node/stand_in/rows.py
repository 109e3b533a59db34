"""Draws the stand-in: a table of made-up rows that resemble those of a release."""

import math

import numpy as np

from anomaly_math.mixtures.estimates import coloured
from anomaly_math.mixtures.warp import unwarped
from anomaly_math.runtime.kernel import Floats, Ints
from protocol.limits import MAX_LEVEL_CHARS, MAX_MAGNITUDE
from protocol.messages.release import LENGTHS, Batch, Release
from protocol.messages.schema import Schema
from site_node.tables.table import Table, Text

_ROWS = 3_000
_OTHER = "?" * (MAX_LEVEL_CHARS + 1)  # stands for every unnamed value, and is too long to be named itself


def stand_in(release: Release) -> Table:
    """A label is a column of missing cells. The same release gives the same rows."""
    random, schema = np.random.default_rng(0), release.declared
    sizes = np.array([batch.rows for batch in release.batches], float)
    drawn = [
        _draw(batch, schema, math.ceil(_ROWS * size / sizes.sum()), random)
        for batch, size in zip(release.batches, sizes, strict=True)
    ]
    numbers, codes = (np.concatenate(parts) for parts in zip(*drawn, strict=True))
    texts = {
        each.name: Text(own.astype(np.int32), (*each.values, _OTHER))
        for each, own in zip(schema.categories, codes.T, strict=True)
    }
    labels = [each.name for each in schema.columns if each.kind == "label"]
    numbers = np.hstack([numbers, np.full((len(numbers), len(labels)), np.nan)])
    names, number_names = (each.name for each in schema.columns), (each.name for each in schema.numbers)
    return Table("its stand-in", tuple(names), (*number_names, *labels), numbers, texts, from_array=True)


def _draw(batch: Batch, schema: Schema, rows: int, random: np.random.Generator) -> tuple[Floats, Ints]:
    groups = random.choice(
        len(batch.mixture.counts), rows, p=batch.mixture.counts / batch.mixture.counts.sum()
    )
    numbers, codes = _numbers(batch, schema, groups, random), _codes(batch, schema, groups, random)
    gaps = random.random((rows, numbers.shape[1] + codes.shape[1])) >= batch.profile.filled_shares
    numbers[gaps[:, : numbers.shape[1]]], codes[gaps[:, numbers.shape[1] :]] = np.nan, -1
    return numbers, codes


def _numbers(batch: Batch, schema: Schema, groups: Ints, random: np.random.Generator) -> Floats:
    mixture, profile = batch.mixture, batch.profile
    white = random.normal(size=(len(groups), len(schema.numbers)))
    bins = random.choice(len(mixture.lengths), len(groups), p=mixture.lengths / mixture.lengths.sum())
    lengths = random.uniform(LENGTHS[bins], LENGTHS[bins + 1]) * math.sqrt(white.shape[1])
    white *= (lengths / np.maximum(np.linalg.norm(white, axis=1), 1e-300))[:, None]
    points = mixture.centroids[groups] + coloured(white, mixture.root)
    scaled = unwarped(points)
    with np.errstate(over="ignore"):
        numbers = scaled * [each.scale for each in schema.numbers] + [each.centre for each in schema.numbers]
    numbers = np.clip(numbers, np.where(profile.never_negative, 0, -MAX_MAGNITUDE), MAX_MAGNITUDE)
    return np.where(profile.whole, np.rint(numbers), numbers)


def _codes(batch: Batch, schema: Schema, groups: Ints, random: np.random.Generator) -> Ints:
    codes, start = np.empty((len(groups), len(schema.categories)), np.int64), 0
    for at, category in enumerate(schema.categories):
        own = slice(start, start := start + len(category.values) + 1)
        overall = np.maximum(batch.profile.values.values[0, own], 1e-9)
        shares = batch.mixture.values[:, own].copy()
        if category.values and overall[-1] < 3 * batch.profile.values.noise:
            overall[-1] = shares[:, -1] = 0  # or noise alone would make a mistyped value ordinary
        shares = shares + np.maximum(1 - shares.sum(axis=1, keepdims=True), 0) * overall / overall.sum()
        ends = np.cumsum(shares, axis=1)[groups]
        codes[:, at] = (ends < random.random((len(groups), 1)) * ends[:, -1:]).sum(axis=1)
    return codes
