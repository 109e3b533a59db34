"""Small tables in which every name and text is markup."""

import numpy as np
import pandas as pd

SITES = ['"><img src=north>', "</script><i>south", "</title></svg><i>&amp;"]
ID, LABEL = "<i>id</i>", "label"
NUMBER, CATEGORY = "</script><img src=size>", "<i>{{ 7 * 7 }}</i>"
LEVELS, RARE = ["<i>one</i>", "</style><!--"], "<img src=rare>"
MARK = "<i>bad</i>"
ROWS, PLANTED = 150, 3


def id_of(site, row):
    return f"</script><i>{site}-{row}"


def site_tables():
    """Each site's first rows are far out in NUMBER, and the next has a category of its own."""
    random = np.random.default_rng(0)
    tables = {}
    for site, name in enumerate(SITES):
        numbers, levels = random.normal(size=(2, ROWS)), random.choice(LEVELS, ROWS).tolist()
        numbers[0, :PLANTED] = (-1) ** site * (10 + site) * np.arange(1, PLANTED + 1)
        levels[PLANTED] = RARE
        ids = [id_of(site, row) for row in range(ROWS)]
        tables[name] = pd.DataFrame({ID: ids, NUMBER: numbers[0], "plain": numbers[1], CATEGORY: levels})
    return tables


def labelled(tables):
    table = pd.concat(tables.values(), ignore_index=True)
    return table.assign(**{LABEL: np.where(table[NUMBER].abs() > 5, MARK, "good")})
