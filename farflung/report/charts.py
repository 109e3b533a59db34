"""One kind of chart serves every figure: marks and lines on two axes. templates/chart.html draws it.

Places are percentages of the plot, so a chart fits any width while its text keeps its size.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from anomaly_math.runtime.kernel import Floats

_MOST_STEPS = 5
_MARGIN = 6  # percent, so that no mark sits on the frame
_LABEL_ROOM = {"wide": (5, 6), "narrow": (16, 8)}  # percent, across and up
_RANKS_IN_LABEL = 3


@dataclass(frozen=True)
class Axis:
    """Linear, or with `knee`, linear up to about that size and logarithmic beyond it."""

    title: str
    low: float
    high: float
    knee: float | None = None
    whole: bool = False  # ticks only at whole numbers

    @classmethod
    def around(cls, title: str, values: Floats, knee: float | None = None, whole: bool = False) -> "Axis":
        """The axis that holds `values` and zero."""
        low, high = float(values.min(initial=0)), float(values.max(initial=0))
        return cls(title, low, high, knee, whole) if high - low > 1e-300 else cls(title, -1, 1)

    def place(self, values: Floats) -> Floats:
        spread = np.append(values, [self.low, self.high])
        if self.knee:  # arcsinh(value / knee) but for a constant, and without the overflow
            spread = np.sign(spread) * (np.log(abs(spread) + np.hypot(spread, self.knee)) - np.log(self.knee))
        shares = (spread[:-2] - spread[-2]) / (spread[-1] - spread[-2])
        places: Floats = (_MARGIN + (100 - 2 * _MARGIN) * shares).round(2)
        return places

    def ticks(self) -> list[tuple[float, str]]:
        values = self._powers_of_ten(self.knee) if self.knee else self._even_steps()
        values = [value for value in values if self.low <= value <= self.high]
        return list(zip(self.place(np.array(values)).tolist(), map(_tick_text, values), strict=True))

    def _even_steps(self) -> list[float]:
        least = max((self.high - self.low) / _MOST_STEPS, self.whole)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * each for each in (1, 2, 5, 10, 20) if power * each >= least)
        return [step * each for each in range(math.floor(self.low / step), math.ceil(self.high / step) + 1)]

    def _powers_of_ten(self, knee: float) -> list[float]:
        first = math.ceil(math.log10(knee))
        decades = [max(math.log10(end) - first, 0) for end in (-self.low, self.high) if end > 0]
        stride = math.ceil(sum(decades) / _MOST_STEPS) or 1
        sizes = [10.0**power for power in range(first + stride - 1, first + int(max(decades)) + 1, stride)]
        return [*(-each for each in sizes), 0, *sizes]


@dataclass(frozen=True)
class Series:
    name: str
    points: Floats  # of shape (points, 2)
    look: int | str  # a number picks a colour, a shape and a dash; "faint" and "origin" are backdrop
    line: bool = False
    marks: bool = True
    tips: Sequence[str] = ()  # one a point, shown on hover
    ranks: Sequence[int] = ()  # of the first points, printed beside them


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]  # the first is drawn on top

    def places(self, series: Series) -> list[tuple[float, float]]:
        """From the top left, as SVG counts."""
        across, up = self.x.place(series.points[:, 0]), self.y.place(series.points[:, 1])
        return list(zip(across.tolist(), (100 - up).round(2).tolist(), strict=True))

    def labels(self, screen: str) -> Iterator[tuple[float, float, str]]:
        """Marks that are close together share one label, which lists their ranks."""
        ranked = [pair for each in self.series for pair in zip(each.ranks, self.places(each), strict=False)]
        room = _LABEL_ROOM[screen]
        labels: dict[tuple[float, float], list[str]] = {}
        for rank, place in sorted(ranked):
            near = (other for other in labels if (abs(np.subtract(place, other)) < room).all())
            labels.setdefault(next(near, place), []).append(str(rank))
        for place, ranks in labels.items():
            yield *place, ", ".join(ranks[:_RANKS_IN_LABEL]) + "…" * (len(ranks) > _RANKS_IN_LABEL)


def _tick_text(value: float) -> str:
    for unit, suffix in ((1e6, "M"), (1e3, "k")):
        if unit <= abs(value) < 1e9:
            return f"{value / unit:g}{suffix}"
    return f"{value:g}"
