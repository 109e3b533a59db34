"""Spots the columns that count or identify rows instead of measuring them."""

import re
from typing import Literal

import numpy as np

from anomaly_math.kernel import Floats

_ID_WORDS = {"id", "uuid", "guid", "identifier", "rowid", "userid", "unnamed"}
_HINT_WORDS = {"no", "nr", "num", "number", "index", "idx", "row", "key", "code", "serial", "ref", "account"}
_FEWEST_ROWS = 10
_FEWEST_WITHOUT_HINT = 100  # in a short table, measurements often all differ too
_HEAD = 1_000


def named_as_id(name: str) -> bool:
    return bool(_words(name) & _ID_WORDS)


def number_look(name: str, values: Floats) -> Literal["id", "counter", "possible id"] | None:
    if not _all_whole(values[:_HEAD]):
        return None
    if named_as_id(name):
        return "id" if _all_whole(values) else None
    if not (_nearly_distinct(values[:_HEAD]) and _all_whole(values) and _nearly_distinct(values)):
        return None
    if (np.diff(np.sort(values)) == 1).all():
        return "counter"
    if _words(name) & _HINT_WORDS:
        return "id"
    return "possible id" if len(values) >= _FEWEST_WITHOUT_HINT else None


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _all_whole(values: Floats) -> bool:
    return not (np.abs(values - np.rint(values)) > 0).any()


def _nearly_distinct(values: Floats) -> bool:
    values = values[~np.isnan(values)]
    return len(values) >= _FEWEST_ROWS and len(np.unique(values)) >= 0.9 * len(values)
