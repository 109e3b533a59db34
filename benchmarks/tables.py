"""Generated tables for benchmarks, and ways to split them into sites."""

import numpy as np


def poker(rows, seed=0):
    """Five distinct cards in dealt order, each as suit (1-4) and rank (1-13), as in UCI Poker Hand."""
    random = np.random.default_rng(seed)
    cards = np.empty((rows, 5), np.int8)
    redeal = np.arange(rows)
    while len(redeal):
        cards[redeal] = random.integers(0, 52, (len(redeal), 5), np.int8)
        redeal = redeal[(np.diff(np.sort(cards[redeal]), axis=1) == 0).any(axis=1)]
    return np.stack([cards // 13 + 1, cards % 13 + 1], axis=2).reshape(rows, 10).astype(float)


def cover_like(rows, columns=10, seed=0):
    """Clusters of unequal size and shape with skewed tails, as measurements of terrain have."""
    random = np.random.default_rng(seed)
    cluster = random.choice(12, rows, p=random.dirichlet(np.ones(12)))
    table = np.empty((rows, columns))
    for each in range(12):
        members = np.flatnonzero(cluster == each)
        mixing = random.normal(size=(columns, columns)) * 0.7 ** np.arange(columns)[:, None]
        centre = random.normal(0, 4, columns)
        for part in np.array_split(members, len(members) // 100_000 + 1):
            table[part] = random.gamma(4, 0.5, (len(part), columns)) @ mixing + centre
    return table


def heavy_tails(rows, columns, seed=0):
    return np.random.default_rng(seed).standard_t(2, (rows, columns))


def flat(rows, columns, seed=0):
    """Uniform noise: no real outliers, so bounds prune least."""
    return np.random.default_rng(seed).random((rows, columns))


def duplicates(rows, columns, seed=0):
    """A few rows repeated very often and many rarely, as in logs."""
    random = np.random.default_rng(seed)
    distinct = np.round(random.lognormal(0, 1, (rows // 20, columns)), 1)
    return distinct[(random.zipf(1.2, rows) - 1) % len(distinct)]


def with_category(rows, values, seed=0):
    import pandas as pd

    random = np.random.default_rng(seed)
    numbers = pd.DataFrame(random.normal(size=(rows, 4)).round(4)).add_prefix("x")
    return numbers.assign(shop=np.char.add("s", random.integers(0, values, rows).astype(str)))


def count(rows):
    return f"{rows:,}" if rows % 1_000_000 else f"{rows // 1_000_000}M"


def split(table, sites, skewed=False, seed=0):
    """Generated rows are in random order. A skewed split deals out slabs of unequal size."""
    if not skewed:
        return np.array_split(table, sites)
    random = np.random.default_rng(seed)
    order = np.argsort(table @ random.normal(size=table.shape[1]))
    cuts = np.cumsum(0.3 / sites + 0.7 * random.dirichlet(np.ones(sites)))[:-1]
    return np.split(table[order], (cuts * len(table)).astype(int))


def write_csv(path, table):
    import pyarrow as pa
    from pyarrow import csv

    csv.write_csv(pa.table({f"x{column + 1}": table[:, column] for column in range(table.shape[1])}), path)
    return path
