"""Spots the columns that count, date or identify rows instead of measuring them."""

import re

import numpy as np

from protocol.messages.columns import Look
from site_node.tables.looks.calendar_columns import FEWEST_DATES, calendar_look, names_a_date, names_a_period
from site_node.tables.table import Floats

# A name's last word says what the column is: account_no identifies, but account_balance measures.
_ID_NAME = re.compile(r"(.* )?(id|uuid|guid|identifier|rowid|userid)|id( no| nr| number)|unnamed \d+")
_HINT_NAME = re.compile(r"(.* )?(no|nr|num|number|key|code|serial|ref)|index|idx|row|account")
_COUNTER_NAME = re.compile(
    r"(.* )?(instance|seq|seqno|visitnum|(visit|sequence|repeat|wave|encounter) (no|nr|num|number))"
    r"|visit|sequence|repeat|wave"
)
_FEWEST_ROWS = 10
_FEWEST_WITHOUT_HINT = 100  # in a short table, measurements often all differ too
_HEAD = 1_000


def named_as_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name_words(name)))


def named_as_calendar(name: str) -> bool:
    """Such as month or visit_date, whose next value no model has seen, however it is spelt."""
    return names_a_period(words := name_words(name)) or names_a_date(words)


def number_look(name: str, values: Floats) -> Look | None:
    words, head = name_words(name), _filled(values[:_HEAD])
    if (len(head) < FEWEST_DATES or calendar_look(words, head)) and (
        look := calendar_look(words, _filled(values))
    ):
        return look
    if not _all_whole(head):
        return None
    if (_COUNTER_NAME.fullmatch(words) and _all_whole(values)) or (
        _restarts(head) and _restarts(_filled(values))
    ):
        return "counter"
    if named_as_id(name):
        return "id" if _all_whole(values) else None
    if not (_nearly_distinct(values[:_HEAD]) and _all_whole(values) and _nearly_distinct(values)):
        return None
    if (np.diff(np.sort(values)) == 1).all():
        return "counter"
    if _HINT_NAME.fullmatch(words):
        return "id"
    return "possible id" if len(values) >= _FEWEST_WITHOUT_HINT else None


def name_words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _filled(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _restarts(values: Floats) -> bool:
    """Whether they count 1, 2, 3 and begin again, as the visits of one patient after another do."""
    if (
        len(values) < _FEWEST_WITHOUT_HINT
        or (first := values.min()) not in (0, 1)
        or values.max() < first + 2
    ):
        return False
    rises, begins = np.diff(values) == 1, values[1:] == first
    return bool((rises | begins).all() and rises.mean() >= 0.2 and begins.sum() >= _FEWEST_ROWS)


def _all_whole(values: Floats) -> bool:
    return not (np.abs(values - np.rint(values)) > 0).any()


def _nearly_distinct(values: Floats) -> bool:
    values = _filled(values)
    return len(values) >= _FEWEST_ROWS and len(np.unique(values)) >= 0.9 * len(values)
