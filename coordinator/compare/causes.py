"""Names the one fault that best explains a contrast, in the table's own units."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from anomaly_math.runtime.kernel import Floats
from coordinator.compare.contrasts import Contrast
from coordinator.compare.estimate import Estimate
from coordinator.compare.figures import Figures
from coordinator.compare.finding import Finding, Kind, Picture
from coordinator.compare.measures import UNKNOWNS
from coordinator.compare.pictures import level_picture, share_picture
from coordinator.compare.units import SD_PER_SPREAD, Shape, other_unit
from coordinator.compare.wording import Voice, about, percent, quoted
from protocol.listing import some_of
from protocol.messages.profile import BUCKETS, CODES, tally_of


def explain(figures: Figures, contrast: Contrast, voice: Voice) -> Finding | None:
    """The first cause that fits. Each of the earlier ones would also give the signs of the later."""
    case = _Case(figures, contrast, voice)
    causes: list[Callable[[], Finding | None]] = [
        case.codes, case.swap, case.filler, case.unit, case.pile,
        case.level_or_spread, case.rounding, case.shares, case.missing, case.relation,
    ]  # fmt: skip
    return next((found for cause in causes if (found := cause())), None)


class _Case:
    def __init__(self, figures: Figures, contrast: Contrast, voice: Voice) -> None:
        self._figures, self._contrast, self._voice = figures, contrast, voice
        self._column, self._sign = contrast.column, contrast.sign
        self._is_coded = bool(figures.is_coded[self._column])
        self._is_number = bool(figures.is_number[self._column])
        self._moved = bool(self._sign("level") or self._sign("spread"))
        self._outside = float(np.nan_to_num(figures.outside[contrast.here[0], self._column]))

    def codes(self) -> Finding | None:
        """Some values are held only here, and others only there."""
        if not (self._is_coded and (self._sign("shares") or self._sign("filler") or self._moved)):
            return None
        sides = self._shares
        seen = [side.value > 0.02 + 3 * side.noise for side in sides]
        unseen = [side.value < 0.01 + 2.5 * side.noise for side in sides]
        gaps, new, lost = sides[0].value - sides[1].value, seen[0] & unseen[1], seen[1] & unseen[0]
        if not (new.any() and lost.any() and max(gaps[new].sum(), -gaps[lost].sum()) > 0.15):
            return None
        if self._is_number and (seen[0].sum() < 2 or (seen[0] | seen[1])[len(CODES) :].any()):
            return None
        held = (some_of([self._value(at) for at in np.flatnonzero(side).tolist()], 5) for side in seen)
        text = f"Holds {self._against(*held)}. Coded differently?"
        return self._found("codes", text, self._share_picture(int(np.argmax(np.where(new, gaps, 0)))))

    def swap(self) -> Finding | None:
        if sign := self._sign("swap"):
            other = int(self._figures.pairs[sign.detail, 1])
        elif not self._moved or (other := self._stand_in_for()) < 0:
            return None
        (here, there), column, name = self._shapes, self._column, self._figures.columns[other]
        mine, usual = (about(side[other].level, side[other].spread) for side in (here, there))
        text = f"{self._levels[:-1]}, while {name} is {mine}, against {usual}. Are the two columns swapped?"
        gap = self._figures.level.value[:, column] - self._figures.level.value[:, other]
        return self._found(
            "swap", text, Picture(f"Mean, less the mean of {name}", self._figures.sites, gap), name
        )

    def filler(self) -> Finding | None:
        """One value that explains why the level moved, or that most cells hold."""
        if not (self._is_number and (self._moved or self._sign("filler"))):
            return None
        (here, there), (own, usual), sign = self._shares, self._shape, self._sign("filler")
        excess = here.value - there.value
        errors = np.nan_to_num(excess / np.sqrt(here.noise**2 + there.noise**2 + 1e-5))
        top = int(np.argmax(errors))
        if errors[top] > 4 and excess[top] > 0.5 and (not self._is_coded or there.value[top] < 0.05):
            return self._piled(top)
        if self._outside:  # most cells have moved, and farther than the level shows
            return None
        explained = (excess[: len(CODES)] * (CODES - usual.level) / (own.level - usual.level))[UNKNOWNS]
        wild = np.abs(CODES[UNKNOWNS] - usual.level) > 4 * usual.spread
        wild &= own.spread > abs(own.level - usual.level) / 4  # or the other cells have moved too
        fits = UNKNOWNS[wild & (errors[UNKNOWNS] > 2.5) & (explained > 0.6) & (explained < 2)]
        if (
            sign
            and sign.errors > 0
            and sign.detail in UNKNOWNS[explained > 0.6]
            and not self._is_rounded(excess[sign.detail])
        ):
            return self._piled(sign.detail)
        return self._piled(int(fits[np.argmax(errors[fits])])) if len(fits) and self._moved else None

    def unit(self) -> Finding | None:
        if not self._moved:
            return None
        here, there = self._shape
        if side := self._outside:
            # The sums see no farther than a few scales from the declared centre.
            beyond = f"Mostly {'above' if side > 0 else 'below'} {about(here.level, there.spread)}"
            text = f"{self._against(beyond, f'about {about(there.level, there.spread)}')}. Another unit?"
            return self._found("unit", text, self._level_picture)
        guess = None if self._is_coded else other_unit(here, there)
        return self._found("unit", f"{self._levels} {guess}", self._level_picture) if guess else None

    def pile(self) -> Finding | None:
        sign = self._sign("filler")
        if not sign or sign.errors < 0:
            return None
        excess = (self._shares[0].value - self._shares[1].value)[sign.detail]
        # A narrow spread also makes the middle values common.
        narrow = (spread := self._sign("spread")) and spread.errors < 0 and excess < 0.3
        return None if narrow or self._is_rounded(excess) else self._piled(sign.detail)

    def level_or_spread(self) -> Finding | None:
        if not self._moved:
            return None
        here, there = self._shape
        # Stray values move the mean by less than they widen the spread.
        by_level = abs(here.level - there.level) > abs(here.spread - there.spread)
        if self._sign("level") and (by_level or not self._sign("spread")):
            cause = "Measured differently, or a different population?"
            return self._found("level", f"{self._levels} {cause}", self._level_picture)
        sides = (about(SD_PER_SPREAD * each.spread) for each in (here, there))
        cause = "Mixed units, or stray values?" if here.spread > there.spread else "Too alike to be real?"
        return self._found("spread", f"Varies by about {self._against(*sides)}. {cause}", self._level_picture)

    def rounding(self) -> Finding | None:
        tested = [each.detail for each in self._contrast.signs if each.name == "rounding"]
        if not tested:
            return None
        steps, shares = self._figures.rounding[self._column]
        here, there = (side.value for side in self._sides(shares))
        at = max(tested, key=lambda at: abs(here[at] - there[at]))
        what = "whole numbers" if steps[at] == 1 else f"multiples of {steps[at]:,.12g}"
        cause = "Rounded, or estimated?" if here[at] > there[at] else "Computed, or converted?"
        text = f"{self._against(f'{percent(here[at])} of values are {what}', percent(there[at]))}. {cause}"
        return self._found("rounding", text, share_picture(self._figures, what, shares.value[:, at]))

    def shares(self) -> Finding | None:
        signs = [each for each in self._contrast.signs if each.name in ("shares", "filler")]
        if not signs:
            return None
        # Of a value that is too common and one that is too rare, the first says more.
        at = max(signs, key=lambda each: abs(each.errors) * (1.5 if each.errors > 0 else 1)).detail
        text = f"{self._holds(at)} Recorded differently, or a different population?"
        return self._found("shares", text, self._share_picture(at))

    def missing(self) -> Finding | None:
        if not self._sign("missing"):
            return None
        filled = self._figures.filled.at(self._column)
        here, there = (1 - float(side.value) for side in self._sides(filled))
        own, usual = ("nearly all" if each > 0.97 else percent(each) for each in (here, there))
        cause = "Not collected, or lost in export?" if here > there else "Collected only here, or filled in?"
        text = f"Missing in {self._against(f'{own} of the rows', usual)}. {cause}"
        return self._found("missing", text, share_picture(self._figures, "missing", 1 - filled.value))

    def relation(self) -> Finding | None:
        if not (sign := self._sign("relation")):
            return None
        figures = self._figures
        other = figures.columns[int(figures.pairs[sign.detail].sum()) - self._column]
        correlation = figures.correlation.at(sign.detail)
        here, there = (float(side.value) for side in self._sides(correlation))
        cause = (
            "Is one scale reversed?" if here * there < -(there**2) / 2 else "Rows out of step, or made up?"
        )
        text = f"Its correlation with {other} is {self._against(f'{here:.2f}', f'{there:.2f}')}. {cause}"
        picture = Picture(f"Correlation with {other}", figures.sites, correlation.value)
        return self._found("relation", text, picture, other)

    def _stand_in_for(self) -> int:
        """The column that has this one's usual shape, while this one has its; or -1."""
        (here, there), column = self._shapes, self._column
        best, least = -1, 25.0
        for at in self._figures.measurements.tolist():
            swapped = here[column].misfit(there[at]) + here[at].misfit(there[column])
            if swapped < min(least, here[column].misfit(there[column]), here[at].misfit(there[at])):
                best, least = at, swapped
        return best

    def _piled(self, at: int) -> Finding:
        cause = f'Does {self._value(at)} stand for "unknown"?' if at in UNKNOWNS else "A default, or copied?"
        return self._found("filler", f"{self._holds(at)} {cause}", self._share_picture(at))

    def _is_rounded(self, excess: float) -> bool:
        """Rounding piles cells on several values, and so moves more of them than any one value holds."""
        return bool(self._sign("rounding")) and max(self._rounded.values()) > 1.2 * excess + 0.05

    def _holds(self, at: int) -> str:
        (here, there), value, voice = self._shares, self._value(at), self._voice
        if here.value[at] < 0.999 - 2 * here.noise[at]:
            return (
                self._against(f"{percent(here.value[at])} of values are {value}", percent(there.value[at]))
                + "."
            )
        every = f"{'Nearly every' if here.noise[at] else 'Every'} value is {value}"
        usual = self._shape[1]
        if self._is_coded or self._column not in self._figures.measurements or math.isnan(usual.level):
            return f"{self._against(every, percent(there.value[at]))}."
        return f"{every} {voice.here}, but they vary around {about(usual.level, usual.spread)} {voice.there}."

    def _value(self, at: int) -> str:
        """A number's bucket holds many values. Name one if it alone is as round as the pile, and in reach."""
        if not self._is_number:
            return quoted(str(self._figures.values[self._column].labels[at]))
        if at < len(CODES):
            return f"{CODES[at]:g}"
        (own, usual), share = self._shape, max(side.value[at] for side in self._shares)
        steps, rounding = self._figures.rounding[self._column]
        round_here = self._sides(rounding)[0]
        for step, multiples, noise in sorted(zip(map(float, steps), *round_here, strict=True), reverse=True):
            if multiples > 0.99 - 2 * noise or self._rounded[step] > share / 2:
                reach = (own.spread if share > 0.9 else 3 * max(own.spread, usual.spread)) / step
                if not reach < BUCKETS:
                    break
                near = (np.rint(own.level / step) + np.arange(-math.ceil(reach), math.ceil(reach) + 1)) * step
                if len(values := near[tally_of(near) == at]) == 1:
                    return f"{values[0]:,.12g}"
        return f"about {about(own.level)}" if share > 0.9 else "one and the same number"

    def _found(self, kind: Kind, text: str, picture: Picture, *others: str) -> Finding:
        name, voice = self._figures.columns[self._column], self._voice
        return Finding(voice.site, name, kind, text, voice.sites, others, self._contrast.strength, picture)

    def _against(self, here: str, there: str) -> str:
        return f"{here} {self._voice.here}, against {there} {self._voice.there}"

    def _sides(self, estimate: Estimate) -> tuple[Estimate, Estimate]:
        return estimate.typical(self._contrast.here), estimate.typical(self._contrast.there)

    @cached_property
    def _shares(self) -> tuple[Estimate, Estimate]:
        return self._sides(self._figures.values[self._column].estimate)

    @cached_property
    def _rounded(self) -> dict[float, float]:
        """By step, how much more of the cells here are its multiples."""
        steps, shares = self._figures.rounding[self._column]
        here, there = self._sides(shares)
        return dict(zip(map(float, steps), np.nan_to_num(here.value - there.value), strict=True))

    @cached_property
    def _shapes(self) -> tuple[list[Shape], list[Shape]]:
        """Of every column, here and there."""
        return _shapes(self._figures, self._contrast.here), _shapes(self._figures, self._contrast.there)

    @property
    def _shape(self) -> tuple[Shape, Shape]:
        return self._shapes[0][self._column], self._shapes[1][self._column]

    @property
    def _levels(self) -> str:
        return f"About {self._against(*(about(each.level, each.spread) for each in self._shape))}."

    @property
    def _level_picture(self) -> Picture:
        return level_picture(self._figures, self._column)

    def _share_picture(self, at: int) -> Picture:
        shares = self._figures.values[self._column].estimate.value[:, at]
        return share_picture(self._figures, self._value(at), shares)


def _shapes(figures: Figures, lines: tuple[int, ...]) -> list[Shape]:
    """The errors allow for the natural variety of sites."""
    per = np.fmax(figures.spread.value, 2 * figures.spread.noise)
    level, spread = (each.typical(lines, per) for each in (figures.level, figures.spread))
    loose: Floats = np.sqrt((0.08 + 1.6 / figures.cells[list(lines)].mean(axis=0)) / len(lines))
    errors = np.hypot(level.noise, loose * spread.value), np.hypot(spread.noise / spread.value, 0.6 * loose)
    return list(map(Shape._make, np.column_stack([level.value, spread.value, *errors]).tolist()))
