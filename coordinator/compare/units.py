"""Which change of unit turns one column's level and spread into another's."""

import math
from typing import NamedTuple

_WORST_FIT = 12.0  # in squared standard errors


class Shape(NamedTuple):
    """A column's level and spread, and how far each may be off: the spread's error is a proportion."""

    level: float
    spread: float
    level_error: float
    spread_error: float

    def misfit(self, other: "Shape", factor: float = 1, offset: float = 0) -> float:
        """How badly `other`, once converted, fits this: in squared standard errors."""
        gap = self.level - (other.level * factor + offset)
        level = gap / math.hypot(self.level_error, other.level_error * factor)
        spread = (math.log(self.spread) - math.log(other.spread) - math.log(factor)) / math.hypot(
            self.spread_error, other.spread_error
        )
        return level * level + spread * spread


# From the second unit to the first: the factor, the offset, and the levels that the second can have.
_CONVERSIONS = (
    ("Fahrenheit", "Celsius", 1.8, 32.0, (-60, 120)),
    ("Kelvin", "Celsius", 1.0, 273.15, (-60, 120)),
    ("Pounds", "kilograms", 2.2046, 0.0, (1, 150)),
    ("Centimetres", "inches", 2.54, 0.0, (10, 85)),
    ("Centimetres", "feet", 30.48, 0.0, (4.5, 6.5)),
)


def other_unit(here: Shape, there: Shape) -> str | None:
    """A question that names the unit, if a conversion explains the difference far better than none."""
    ratio = here.level / there.level if there.level else 0
    guesses = []
    for first, second, factor, offset, (low, high) in _CONVERSIONS:
        # A skewed column's level is too loose to tell one factor from another.
        if offset or there.spread < 0.3 * there.level:
            if low <= there.level <= high:
                guesses.append((here.misfit(there, factor, offset), f"{first} for {second}?"))
            if low <= here.level <= high:
                guesses.append(
                    (
                        there.misfit(here, factor, offset),
                        f"{second.capitalize()} for {first if offset else first.lower()}?",
                    )
                )
    clear = abs(there.level) > there.spread / 2
    size = ratio if clear and ratio > 0 else here.spread / there.spread
    if not 1e-100 < size < 1e100:
        return None
    if power := round(math.log10(size)):
        guesses.append((here.misfit(there, 10.0**power), _times(10.0**power)))
    if clear and abs(math.log(size)) > math.log(1.7):  # any factor fits the level, so it must earn its place
        guesses.append((here.misfit(there, size) + _WORST_FIT / 2, _times(size)))
    misfit, guess = min(guesses, default=(math.inf, ""))
    shifted = here._replace(level=there.level).misfit(there)
    # A plain shift is the simpler story, unless the spread moved too or the unit has a name.
    earned = shifted > misfit or not guess.startswith("Another")
    return guess if misfit < _WORST_FIT and earned and here.misfit(there) > misfit + _WORST_FIT else None


def _times(factor: float) -> str:
    size = float(f"{max(factor, 1 / factor):.2g}")
    return f"Another unit, with values {size:,.12g} times {'as large' if factor > 1 else 'smaller'}?"
