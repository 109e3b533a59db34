"""Spots the numbers that say when a row was made. Measured, they would set every later row apart."""

import re
from typing import Literal

import numpy as np

from site_node.tables.table import Floats

FEWEST_DATES = 5  # one amount of the right size in thirty passes for a day
_SERIALS = (32_874, 54_789)  # a spreadsheet's days, from 1990 to 2050
_PAIRS = ((1, 12), (1, 31), (0, 24), (0, 59), (0, 60))  # month, day, hour, minute, second

# These match a name's words in lower case, one space apart.
_OCCASION = (
    r"(?:(?:visit|calendar|fiscal|report|reporting|order|sale|sales|invoice|posting|transaction|txn|trans"
    r"|admission|discharge|arrival|sample|survey|exam|event|record|entry|start|end|date|iso) )*"
)
_PERIOD = re.compile(
    rf"{_OCCASION}(?:year|yr|quarter|qtr|month|week|day|doy|day ?of ?(?:the )?(?:month|year)|week ?of ?year)"
    r"(?: (?:no|nr|num|number|name))?"
)
_CLOCK = re.compile(rf"{_OCCASION}(?:hour|minute|weekday|dow|day ?of ?(?:the )?week|hour ?of ?(?:the )?day)")
_YEAR = re.compile(r"(?:.* )?(?:year|yr|fy|jahr|année|año)(?: .*)?")
# Such a year is an age, and such a figure runs up to now.
_MEASURES = re.compile(r"\b(?:birth|born|built|model|made|per|last|to date|since|until|days)\b")
_DATE = re.compile(r"(?:.* )?(?:date|datetime|timestamp|datum)|(?:date|timestamp) of .*|dob")
_INSTANT = re.compile(r"(?:.* )?(?:time|ts|dt|at|on|epoch|unix|created|updated|modified)(?: m?s| utc)?")


def names_a_period(words: str) -> bool:
    return bool(_PERIOD.fullmatch(words))


def names_a_date(words: str) -> bool:
    return bool(_DATE.fullmatch(words)) and not _MEASURES.search(words)


def calendar_look(words: str, values: Floats) -> Literal["date", "clock"] | None:
    """`values` has no gaps. A clock comes round again within any table, so it can be measured."""
    if not len(values):
        return None
    low, high = values.min(), values.max()
    if names_a_date(words):  # a spreadsheet's serial number, or SAS's days since 1960
        return "date"
    if _INSTANT.fullmatch(words) and any(
        6e8 * per < low and high < 2.5e9 * per for per in (1, 1e3, 1e6, 1e9)
    ):
        return "date"
    if _SERIALS[0] <= low and high <= _SERIALS[1] and (_INSTANT.fullmatch(words) or _have_times(values)):
        return "date"
    if (values != np.rint(values)).any():
        return None
    if _YEAR.fullmatch(words) and not _MEASURES.search(words) and low >= 1900 and high <= 2100:
        return "date"
    if names_a_period(words) and low >= 0 and high <= 366:
        return "date"
    if _CLOCK.fullmatch(words) and low >= 0 and high <= 60:
        return "clock"
    return (
        "date"
        if _are_packed_dates(values, names_a_period(words) or words.endswith(("period", "month")))
        else None
    )


def _have_times(days: Floats) -> bool:
    """Whether the fractions are whole seconds of a day, and not just cents: 0.354166667 is 08:30."""
    seconds, cents = (np.abs(days * per - np.rint(days * per)) < 1e-3 for per in (86_400, 100))
    return len(days) >= FEWEST_DATES and bool(seconds.all() and not cents.all())


def _are_packed_dates(values: Floats, named: bool) -> bool:
    """202403, 20240305, and the same with a time. A few cells may be mistyped, or say 0 for no date."""
    values = values[values > 0]
    if len(values) < (1 if named else FEWEST_DATES) or (
        digits := len(f"{np.median(values):.0f}")
    ) not in range(6, 15, 2):
        return False
    years = values // 10 ** (digits - 4)
    valid = (years >= 1900) & (years < 2100)
    for power, (least, most) in zip(range(digits - 6, -1, -2), _PAIRS, strict=False):
        pair = values // 10**power % 100
        valid &= (pair >= least) & (pair <= most)
    # Six digits within one year may as well be a narrow run of other numbers.
    return bool(valid.mean() >= 0.95 and (digits > 6 or named or np.ptp(years[valid])))
