"""Which change of unit turns one column's level and spread into another's."""

import math
from typing import NamedTuple

SD_PER_SPREAD = 1.25  # for a Gaussian
_WORST_FIT, _AS_GOOD = 12.0, 4.0  # in squared standard errors
_UNEXPLAINED = 0.03  # the part of a gap that a conversion may leave


class Shape(NamedTuple):
    """A column's level and spread, and how far each may be off: the spread's error is a proportion."""

    level: float
    spread: float
    level_error: float
    spread_error: float

    def misfit(self, other: "Shape", factor: float = 1, offset: float = 0) -> float:
        """How badly `other`, once converted, fits this: in squared standard errors."""
        converted = other.level * factor + offset
        slack = _UNEXPLAINED * min(abs(converted - other.level), abs(converted))
        level = (self.level - converted) / math.hypot(self.level_error, other.level_error * factor, slack)
        ratio = math.log(self.spread) - math.log(other.spread) - math.log(factor)
        spread = ratio / math.hypot(self.spread_error, other.spread_error)
        return level * level + spread * spread

    def distance(self, other: "Shape") -> float:
        """Between the levels, in spreads."""
        return abs(self.level - other.level) / math.sqrt(self.spread) / math.sqrt(other.spread)


# From the second unit to the first: the factor, the offset, and the levels that the second can have.
_CONVERSIONS = (
    ("Fahrenheit", "Celsius", 1.8, 32.0, (-60, 120)),
    ("Kelvin", "Celsius", 1.0, 273.15, (-60, 120)),
    ("pounds", "kilograms", 2.2046, 0.0, (1, 150)),
    ("centimetres", "inches", 2.54, 0.0, (10, 85)),
    ("centimetres", "feet", 30.48, 0.0, (4.5, 6.5)),
)


def other_unit(here: Shape, there: Shape) -> str | None:
    """A question that names the unit, if a conversion explains the difference far better than none."""
    named = sorted(_named(here, there))
    misfit, guess = min([*named, *_multiples(here, there), *_negated(here, there)], default=(math.inf, ""))
    if len(named) > 1 and guess == named[0][1] and named[1][0] < misfit + _AS_GOOD:
        guess += f" {named[1][1]}"
    return guess if misfit < _WORST_FIT and here.misfit(there) > misfit + _WORST_FIT else None


def _named(here: Shape, there: Shape) -> list[tuple[float, str]]:
    guesses = []
    for first, second, factor, offset, (low, high) in _CONVERSIONS:
        for large, small, names in ((here, there, (first, second)), (there, here, (second, first))):
            # A skewed column's level is too loose to tell one factor from another.
            if low <= small.level <= high and (offset or small.spread < 0.3 * small.level):
                question = f"{names[0].capitalize()} instead of {names[1]}?"
                guesses.append((large.misfit(small, factor, offset), question))
    return guesses if here.distance(there) > 3 else []


def _multiples(here: Shape, there: Shape) -> list[tuple[float, str]]:
    has_size = abs(there.level) > there.spread / 2 and here.level / there.level > 0
    size = here.level / there.level if has_size else here.spread / there.spread
    if not 1e-100 < size < 1e100 or not (has_size or abs(here.level) < 0.8 * here.spread):
        return []
    power = round(math.log10(size))
    factors = {10.0**power: 0.0} if power and abs(math.log10(size) - power) < 0.2 else {}
    if has_size and here.distance(there) > 4 and abs(math.log(size)) > math.log(1.5):
        factors.setdefault(size, _WORST_FIT / 2)  # any factor fits the level, so it must earn its place
    # A plain shift is the simpler story, unless the spread moved too.
    shift = here._replace(level=there.level).misfit(there)
    fits = ((here.misfit(there, factor) + cost, _times(factor)) for factor, cost in factors.items())
    return [each for each in fits if each[0] < shift]


def _negated(here: Shape, there: Shape) -> list[tuple[float, str]]:
    has_sign = abs(there.level) > there.spread / 2
    return [(here.misfit(there._replace(level=-there.level)), "Signs reversed?")] if has_sign else []


def _times(factor: float) -> str:
    size = float(f"{max(factor, 1 / factor):.2g}")
    return f"Another unit, with values {size:,.12g} times {'larger' if factor > 1 else 'smaller'}?"
