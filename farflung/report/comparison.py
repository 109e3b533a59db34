"""What the report of `compare` draws: a strip for each finding, and the grid of sites by columns."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coordinator.compare.finding import Finding, Picture
from coordinator.compare.job import Survey
from coordinator.compare.wording import about, percent
from farflung.report.charts import Axis

MOST_PICTURES = 100
MOST_COLUMNS = 200
_NOTABLE = 3  # standard errors
_LANES = {True: (24, 0), False: (46, 38)}  # top and height in pixels: of the finding's sites, and the rest


class Mark(NamedTuple):
    """Places across are percentages."""

    name: str
    text: str
    x: float
    left: float
    right: float
    y: float


@dataclass(frozen=True)
class Strip:
    """One figure on one axis: the finding's sites above, and the others in order beneath."""

    title: str
    ticks: list[tuple[float, str]]
    own: list[Mark]
    others: list[Mark]


def strip(finding: Finding, findings: list[Finding]) -> Strip | None:
    """None for a finding that has no figure, but sites in camps."""
    picture = finding.picture
    if not isinstance(picture, Picture):
        return None
    # Another site's gross fault would squeeze all else into one spot.
    faulty = {
        each.site
        for each in findings
        if each.is_gross and finding.column in (each.column, *each.other_columns)
    }
    hidden = faulty - set(finding.sites)
    known = np.flatnonzero(np.isfinite(picture.values) & [name not in hidden for name in picture.names])
    known = known[np.argsort(picture.values[known])]
    if not len(known):
        return Strip(picture.title, [], [], [])
    values = picture.values[known] * (100 if picture.is_share else 1)
    reach = np.zeros(len(known)) if picture.reach is None else np.nan_to_num(picture.reach[known])
    low, high = (0, 100) if picture.is_share else ((values - reach).min(), (values + reach).max())
    room = 0 if high - low > abs(high) * 1e-9 else max(abs(high) * 1e-6, 1e-9)
    axis = Axis("", low - room, high + room)
    places = np.column_stack([axis.place(values + side * reach) for side in (0, -1, 1)])
    named = picture.names[:1] if finding.kind == "change" else finding.sites
    is_own = np.array([picture.names[line] in named for line in known.tolist()])

    def lane(own: bool) -> list[Mark]:
        (top, height), lines = _LANES[own], known[is_own == own]
        ys = top + height * (len(lines) - 0.5 - np.arange(len(lines))) / max(len(lines), 1)
        return [
            Mark(picture.names[line], _text(picture, line), x, left, right, round(y, 1))
            for line, (x, left, right), y in zip(
                lines, places[is_own == own].tolist(), ys.tolist(), strict=True
            )
        ]

    ticks = [(at, text + "%" * picture.is_share) for at, text in axis.ticks()]
    return Strip(picture.title, ticks, lane(True), lane(False))


class Cell(NamedTuple):
    value: float | None
    text: str
    finding: int | None  # its number in the report
    look: str


@dataclass(frozen=True)
class Grid:
    """The sites and columns with findings come first."""

    columns: list[tuple[str, str]]  # a name, and what its figure is
    rows: dict[str, list[Cell]]
    more_columns: int


def grid(survey: Survey) -> Grid:
    numbers: dict[tuple[str, str], int] = {}
    for number, each in enumerate(survey.findings, 1):
        columns = (each.column, *(() if each.kind == "relation" else each.other_columns))
        numbers = {(site, column): number for site in each.sites for column in columns} | numbers
    by_number = sorted(numbers, key=numbers.__getitem__)
    lines = {site: line for line, site in enumerate(survey.sites)}
    places = {column: place for place, column in enumerate(survey.columns) if column not in survey.labels}
    shown = list(dict.fromkeys([*(column for _, column in by_number if column in places), *places]))

    def cell(site: str, column: str) -> Cell:
        line, picture = lines[site], survey.overview[places[column]]
        value, number = float(picture.values[line]), numbers.get((site, column))
        look = "notable" * bool(survey.errors[line, places[column]] > _NOTABLE)
        if number:
            look = "gross" if survey.findings[number - 1].is_gross else "odd"
        known = math.isfinite(value)
        return Cell(value if known else None, _text(picture, line) if known else "\N{EN DASH}", number, look)

    sites = dict.fromkeys([*(site for site, _ in by_number), *lines])
    return Grid(
        [(column, survey.overview[places[column]].title) for column in shown[:MOST_COLUMNS]],
        {site: [cell(site, column) for column in shown[:MOST_COLUMNS]] for site in sites},
        max(len(shown) - MOST_COLUMNS, 0),
    )


def _text(picture: Picture, line: int) -> str:
    value, reach = picture.values[line], 0 if picture.reach is None else picture.reach[line]
    return percent(value) if picture.is_share else about(value, reach)
