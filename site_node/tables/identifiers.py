"""Spots the columns that count or identify rows instead of measuring them."""

import re
from typing import Literal

import numpy as np

from anomaly_math.runtime.kernel import Floats

# A name's last word says what the column is: account_no identifies, but account_balance measures.
_ID_NAME = re.compile(r"(.* )?(id|uuid|guid|identifier|rowid|userid)|id( no| nr| number)|unnamed \d+")
_HINT_NAME = re.compile(r"(.* )?(no|nr|num|number|key|code|serial|ref)|index|idx|row|account")
_FEWEST_ROWS = 10
_FEWEST_WITHOUT_HINT = 100  # in a short table, measurements often all differ too
_HEAD = 1_000


def named_as_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(_words(name)))


def number_look(name: str, values: Floats) -> Literal["id", "counter", "possible id"] | None:
    if not _all_whole(values[:_HEAD]):
        return None
    if named_as_id(name):
        return "id" if _all_whole(values) else None
    if not (_nearly_distinct(values[:_HEAD]) and _all_whole(values) and _nearly_distinct(values)):
        return None
    if (np.diff(np.sort(values)) == 1).all():
        return "counter"
    if _HINT_NAME.fullmatch(_words(name)):
        return "id"
    return "possible id" if len(values) >= _FEWEST_WITHOUT_HINT else None


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _all_whole(values: Floats) -> bool:
    return not (np.abs(values - np.rint(values)) > 0).any()


def _nearly_distinct(values: Floats) -> bool:
    values = values[~np.isnan(values)]
    return len(values) >= _FEWEST_ROWS and len(np.unique(values)) >= 0.9 * len(values)
