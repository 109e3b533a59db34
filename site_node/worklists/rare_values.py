"""Finds rare values in categories that no model measures, because the site names none of their values.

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
    unnamed = {match_key(each.name) for each in schema.categories if not each.values}
    unnamed -= {match_key(column.name) for column in space.columns}
    found = {}
    for name, text in table.texts.items():
        if match_key(name) not in unnamed or not len(rows := np.flatnonzero(text.codes >= 0)):
            continue
        values = np.unique(np.array(list(map(match_key, text.levels)), object), return_inverse=True)[1]
        counts = np.bincount(held := values[text.codes[rows]])[held]  # of each row's value
        as_rare = np.bincount(np.minimum(counts, DEFAULT_MIN_GROUP)).cumsum()[:DEFAULT_MIN_GROUP]
        rare = counts < np.count_nonzero(as_rare <= _MOST_RARE * len(rows))
        usual = text.cell(int(rows[counts.argmax()]))
        for row, count in zip(rows[rare].tolist(), counts[rare].tolist(), strict=True):
            reason = Reason(column=name, value=text.cell(row), usual=usual, share=1, basis="overall")
            found[row] = RareValue(1 + 1 / count, reason)
    return found
