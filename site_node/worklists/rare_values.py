"""Finds a category's rare values that neither the site nor the model names.

A model measures no such value, or knows only a noisy share of them all, which may be far too large.
They are told from the site's other rows, so they go to its worklist and into no count.
"""

from typing import NamedTuple

import numpy as np

from protocol.limits import DEFAULT_MIN_GROUP
from protocol.messages.columns import FeatureSpace, Reason, match_key
from protocol.messages.schema import Schema
from site_node.tables.table import Table

_MOST_RARE = 0.005  # of a column's cells. Where more are as rare, a rare value is nothing unusual


class RareValue(NamedTuple):
    score: float  # 2 for a value that occurs once, and always above 1
    reason: Reason


def rare_values(table: Table, schema: Schema, space: FeatureSpace) -> dict[int, RareValue]:
    """By row."""
    measured = {match_key(each.name): each.levels for each in space.categories}
    named = {  # a column that names values, and is not in the model, was left out on purpose
        key: set(map(match_key, (*each.values, *measured.get(key, ()))))
        for each in schema.categories
        if (key := match_key(each.name)) in measured or not each.values
    }
    found = {}
    for name, text in table.texts.items():
        if (known := named.get(match_key(name))) is None or not len(rows := np.flatnonzero(text.codes >= 0)):
            continue
        keys, values = np.unique(np.array(list(map(match_key, text.levels)), object), return_inverse=True)
        counts = np.bincount(held := values[text.codes[rows]])[held]  # of each row's value
        as_rare = np.bincount(np.minimum(counts, DEFAULT_MIN_GROUP)).cumsum()[:DEFAULT_MIN_GROUP]
        rare = counts < np.count_nonzero(as_rare <= _MOST_RARE * len(rows))
        rare &= np.array([key not in known for key in keys])[held]
        usual = text.cell(int(rows[counts.argmax()]))
        for row, count in zip(rows[rare].tolist(), counts[rare].tolist(), strict=True):
            reason = Reason(column=name, value=text.cell(row), usual=usual, share=1, basis="overall")
            found[row] = RareValue(1 + 1 / count, reason)
    return found
