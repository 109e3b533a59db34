"""What one cell says: nothing, a number, a date or a word."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

Cell = str | int | float

MISSING = frozenset(
    ["", "?", "NA", "na", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "<NA>", "NaN", "nan", "NAN", "-nan", "NaT"]
) | {"NULL", "Null", "null", "\\N"}
# Among words these can be categories: no allergy, rhesus negative.
MISSING_AMONG_NUMBERS = MISSING | {"None", "none", "NONE", "-", "--", ".", "\u2013", "\u2014"}
BOOLEANS = {"true": 1.0, "false": 0.0}

_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019\xa0\u202f\u2009", "--'   ")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪]"
# "1. Male" is a numbered label, not a number with a unit.
_UNIT = rf" ?(?:%|{_CURRENCY}|°[CF]?|[℃℉])|(?<!\.) [^\W\d_][\w/]{{0,9}}|[kmµ]?g|[kcm]?m|m?s|m?l|h|[KMGT]B"
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<before>{_CURRENCY}) ?(?P<inner>-?))?(?P<open>\(?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?:[eE](?P<power>[-+]?\d{{1,4}}))?"
    rf"(?P<minus>-?)(?P<after>{_UNIT})?(?P<close>\)?)"
)
_DIGITS = {
    mark: re.compile(rf"(?:\d*|[1-9]\d{{0,2}}([{other}' ])(?:\d{{3}}\1|\d\d,)*\d{{3}})(?:[{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_POINT_DECIMAL = re.compile(r"-?(?:0\.\d+|\d+\.(?:\d\d?|\d{4,}))")
_ADDRESS = re.compile(r"(?:[12]?\d?\d\.){3}[12]?\d?\d")
_NEARLY_A_NUMBER = re.compile(r"[-+<>=~≈≤≥($€£¥ ]*[.,]?\d[\d.,' ]*(?:[^\W\d]|[ %°/*+)$€£¥-]){0,10}")

_MONTH = (
    r"(?:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])"
    r"(?:r?uary?|ch|il|[eiytz]|ust|t?ember|ober)?\.?"
)
# In French, Spanish, Portuguese, Italian and Dutch. Some are also words, so these need a day and a year.
_OTHER_MONTH = (
    r"(?:jan|ene|gen|f[eé][bv]|maa?r|mrt|a[bvp]r|m[ae][giy]|ju[inl]|giu|lug|ago|aoû|se[pt]|o[cut]t|nov"
    r"|d[eéi][cz])[^\W\d]{0,7}\.?"
)
_YEAR = r"(?:\d{4}|\d\d)"
_FULL_YEAR = r"(?:19|20)\d\d"
_DAY = (
    rf"\d{{4}}[-/._]\d\d?[-/._]\d\d?|[0-3]?\d[-/.][0-3]?\d[-/.]{_YEAR}|\d\d?\.? \d\d?\.? {_FULL_YEAR}"
    rf"|{_FULL_YEAR}(?:[-/M][01]\d|[-/ ]?Q[1-4]|-?W\d\d(?:-?\d)?|[-/ ]?{_MONTH}(?:[-/ ]?\d\d?)?)"
    rf"|(?:[01]?\d/|Q[1-4][-/ ]){_FULL_YEAR}|\d\d?(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}(?:[-/, ]*{_YEAR})?"
    rf"|{_MONTH}(?:[-/]| +)\d\d?(?:st|nd|rd|th)?(?:(?:, ?|[-/ ]){_YEAR})?|{_MONTH}(?:[-/ ]|, )?{_YEAR}"
    rf"|\d\d?\.?(?: de |[-/ ]){_OTHER_MONTH}(?: de |[-/ ]){_YEAR}"
    rf"|{_FULL_YEAR}[年년] ?\d\d?[月월](?: ?\d\d?[日일])?"
)
_ZONE = r"(?: ?(?:Z|[A-Z]{2,3}T|UTC|Uhr))?(?: ?[-+]\d\d?(?::?\d\d)?)?(?: ?\[?[A-Z]+/[\w/]+\]?)?"
_TIME = rf"(?:\d{{1,9}}:\d\d(?::\d\d)?|[0-2]?\d\.[0-5]\d\.[0-5]\d)(?:[.,]\d+)?(?:\s?[ap]\.?m\.?)?{_ZONE}"
_PACKED = rf"{_FULL_YEAR}[01]\d[0-3]\d(?:[T_ :-]{_TIME}|[T_][0-2]\d(?:[0-5]\d){{1,2}}(?:\.\d+)?{_ZONE})"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_DATE = re.compile(
    rf"(?:{_WEEKDAY})?(?:{_DAY})(?:(?:[T:_-]|,? +(?:at )?){_TIME}(?: \d{{4}})?)?|{_PACKED}|{_TIME}",
    re.IGNORECASE,
)
_CHOICES = re.compile(r"(?:0|[1-9]\d?)(?:, ?[1-9]\d?)*")
_MOST_CHOICES = 30
LONGEST = 64  # no number or date is longer, which also bounds the work of the patterns


class Number(NamedTuple):
    """A cell's value if the decimal mark is a point and if it is a comma; None where it cannot be."""

    by_point: float | None
    by_comma: float | None
    unit: str = ""

    @property
    def mark(self) -> str:
        """The decimal mark that this cell proves, if any."""
        return "," if self.by_point is None else "." if self.by_comma is None else ""

    def value(self, mark: str) -> float | None:
        return self.by_comma if mark == "," else self.by_point


def as_number(cell: Cell) -> Number | None:
    """Reads numbers as people write them: 1.5, 1,5, 1 234,5, (12), 12-, $5, 5%, 5 kg."""
    if not isinstance(cell, str):
        return Number(float(cell), float(cell))
    if len(cell) > LONGEST:
        return None
    if _POINT_DECIMAL.fullmatch(cell):  # the usual case, several times quicker
        return Number(float(cell), None)
    text = cell if cell.isascii() else composed(cell).translate(_TYPOGRAPHY)
    if text.lower().lstrip("+-") in ("inf", "infinity", "∞"):
        return Number(float("inf"), float("inf"))
    match = _NUMBER.fullmatch(re.sub(rf"^\(({_CURRENCY})", r"\1(", text) if text[:1] == "(" else text)
    if not match or bool(match["open"]) != bool(match["close"]) or _ADDRESS.fullmatch(text):
        return None
    sign = match["sign"] + (match["inner"] or "") + match["minus"] + "-" * len(match["open"])
    unit = (match["before"] or "") + (match["after"] or "").strip()
    # A spreadsheet holds 12% as 0.12, and its CSV export must read the same.
    power = int(match["power"] or 0) - 2 * (unit == "%")
    by_point, by_comma = (_value(sign, match["digits"], power, mark) for mark in ".,")
    return None if by_point is None and by_comma is None else Number(by_point, by_comma, unit)


def _value(sign: str, digits: str, power: int, mark: str) -> float | None:
    match = _DIGITS[mark].fullmatch(digits)
    if not match or len(sign) > 1:
        return None
    return float(f"{sign}{digits.replace(match[1] or ' ', '').replace(',', '.')}e{power}")


def proven_marks(columns: Iterable[Iterable[Cell]]) -> frozenset[str]:
    """The decimal marks proved by those columns that hold mostly numbers."""
    marks: set[str] = set()
    weak: set[str] = set()  # from columns whose commas may be those of a list
    for column in columns:
        cells = set(column) - MISSING_AMONG_NUMBERS
        numbers = [as_number(cell) for cell in cells]
        if 2 * numbers.count(None) <= len(numbers):
            found = {number.mark for number in numbers if number} - {""}
            choices = are_choices(cells) if "," in found else None
            if choices != "likely":
                (weak if choices else marks).update(found)
    return frozenset(marks or weak)


def are_choices(cells: Collection[Cell]) -> Literal["possible", "likely"] | None:
    """Whether a column may hold the answers to "tick all that apply": 1, 2, 3 and 1,3."""
    lists = []
    for cell in cells:
        if not _CHOICES.fullmatch(text := as_text(cell)):
            return None
        lists.append(text.replace(" ", "").split(","))
    added = {choice for each in lists for choice in each[1:]}
    repeats = any(len(set(each)) < len(each) for each in lists)
    if not added or repeats or len(added.union(each[0] for each in lists)) > _MOST_CHOICES:
        return None
    alone = {each[0] for each in lists if len(each) == 1}
    return "likely" if 2 * len(added & alone) > len(added) or max(map(len, lists)) > 2 else "possible"


def is_nearly_a_number(cell: Cell) -> bool:
    """Such as <0.5 or 12x."""
    return len(str(cell)) <= LONGEST and bool(_NEARLY_A_NUMBER.fullmatch(str(cell)))


def is_date(cell: Cell) -> bool:
    return isinstance(cell, str) and len(cell) <= LONGEST and bool(_DATE.fullmatch(cell))


def encodable(text: str) -> str:
    """Half of an emoji, as a cut leaves it, could be neither printed nor sent."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def composed(text: str) -> str:
    """One spelling for what looks the same: accents as macOS stores them, full-width letters and digits."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_FULL_WIDTH)


def is_blank(cell: Cell) -> bool:
    """Stray separators are no content."""
    return not as_text(cell).strip(",; ")


def as_text(cell: Cell) -> str:
    """Spreadsheets hold 17 as 17.0; as an id or a category it is 17."""
    if isinstance(cell, float):
        return "" if cell != cell else str(cell).removesuffix(".0")
    return str(cell).strip().strip("\0")
