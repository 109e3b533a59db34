"""Draws the stand-in: a table of made-up rows that resemble those of a release."""

import numpy as np

from protocol.messages.release import Release
from site_node.tables.table import Table, Text

_ROWS = 3_000


def stand_in(release: Release) -> Table:
    """A label is a column of missing cells. The same release gives the same rows."""
    random, schema = np.random.default_rng(0), release.declared
    batch = max(release.batches, key=lambda each: each.rows)
    variances, directions = np.linalg.eigh(batch.mixture.covariance)
    draws = random.normal(size=(_ROWS, len(variances))) * np.sqrt(np.maximum(variances, 0.02))
    points = np.sinh(np.clip(batch.mixture.mean + draws @ directions.T, -12, 12))
    numbers = points * [each.scale for each in schema.numbers] + [each.centre for each in schema.numbers]
    numbers[random.random(numbers.shape) > batch.profile.filled_shares] = np.nan
    texts, counts = {}, np.maximum(batch.profile.values.values[0], 1e-9)
    for each in schema.categories:
        own, counts = np.split(counts, [len(each.values) + 1])
        codes = random.choice(len(own), _ROWS, p=own / own.sum()).astype(np.int32)
        texts[each.name] = Text(np.where(codes < len(each.values), codes, -1).astype(np.int32), each.values)
    labels = [each.name for each in schema.columns if each.kind == "label"]
    numbers = np.hstack([numbers, np.full((_ROWS, len(labels)), np.nan)])
    names, number_names = (each.name for each in schema.columns), (each.name for each in schema.numbers)
    return Table("its stand-in", tuple(names), (*number_names, *labels), numbers, texts, from_array=True)
