"""Names the one fault that best explains a contrast, in the table's own units."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from anomaly_math.runtime.kernel import Floats
from coordinator.compare.contrasts import Contrast
from coordinator.compare.figures import SD_PER_SPREAD, Estimate, Figures
from coordinator.compare.finding import Finding, Kind, Picture
from coordinator.compare.units import Shape, other_unit
from coordinator.compare.wording import Voice, about, percent
from protocol.listing import some_of
from protocol.messages.profile import CODES, tally_of


def explain(figures: Figures, contrasts: Sequence[tuple[Contrast, Voice]]) -> list[Finding]:
    """One finding a fault: a column's fault also upsets its relations, and a swap shows in two columns."""
    findings = sorted((_Case(figures, *each).finding() for each in contrasts), key=lambda each: each.rank)
    kept, explained = [], set[tuple[str, str | None]]()
    for each in findings:
        # Between two halves, either may be the one that a sentence speaks of first.
        cells = {(each.site or "", column) for column in (each.column, each.other_column) if column}
        if not cells & explained:
            kept.append(each)
            explained |= cells if each.kind == "swap" else {(each.site or "", each.column)}
    return kept


def voice_of(figures: Figures, contrast: Contrast) -> Voice:
    here, there = ([figures.sites[line] for line in side] for side in (contrast.here, contrast.there))
    return Voice.blaming(here[0]) if contrast.blames else Voice.between(here, there)


class _Case:
    def __init__(self, figures: Figures, contrast: Contrast, voice: Voice) -> None:
        self.figures, self.contrast, self.voice, self.column = figures, contrast, voice, contrast.column
        self.moved = bool(contrast.sign("level") or contrast.sign("spread"))

    def finding(self) -> Finding:
        """The first cause that fits. Each of the earlier ones would also give the signs of the later."""
        causes: list[Callable[[], Finding | None]] = [
            self._swap, self._unit, self._filler, self._rounding, self._shares,
            self._level_or_spread, self._missing, self._relation,
        ]  # fmt: skip
        return next(found for cause in causes if (found := cause()))

    def _swap(self) -> Finding | None:
        here, there = self._shapes
        sign, column = self.contrast.sign("swap"), self.column
        if sign:
            other = int(self.figures.pairs[sign.detail, 1])
        elif self.moved:
            own = here[column].misfit(there[column])
            fits = {}
            for at in np.flatnonzero(np.isfinite([each.level for each in here])).tolist():
                swapped = here[column].misfit(there[at]) + here[at].misfit(there[column])
                if swapped < min(20, own, here[at].misfit(there[at])):
                    fits[at] = swapped
            if not fits:
                return None
            other = min(fits, key=fits.__getitem__)
        else:
            return None
        name = self.figures.columns[other]
        spread = min(there[column].spread, there[other].spread)
        sides = (
            f"{about(side[column].level, spread)} and {about(side[other].level, spread)}"
            for side in (here, there)
        )
        text = f"This and {name} are about {self._against(*sides)}. Are the two columns swapped?"
        gap = self.figures.level.value[:, column] - self.figures.level.value[:, other]
        return self._found("swap", text, Picture(f"Mean of {self._name} less mean of {name}", gap), name)

    def _unit(self) -> Finding | None:
        if self.moved and (guess := other_unit(*self._shape)):
            return self._found("unit", f"{self._levels} {guess}", self._level_picture)
        return None

    def _filler(self) -> Finding | None:
        if self.column not in self.figures.rounding:
            return None
        shares = self.figures.values[self.column].estimate
        here, there = self._sides(shares)
        errors = (here.value - there.value) / np.sqrt(here.noise**2 + there.noise**2 + 1e-4)
        sign = self.contrast.sign("filler")
        at = sign.detail if sign else int(np.argmax(np.nan_to_num(errors)))
        excess, was_rare = here.value[at] - there.value[at], there.value[at] < 0.06 + 2 * there.noise[at]
        if not sign:
            wild = at < len(CODES) and abs(CODES[at] - self._shape[1].level) > 6 * self._shape[1].spread
            piled = self.figures.commonest[self.column] < 0.2 and excess > 0.15 and errors[at] > 4
            if not (
                (self.moved and ((wild and was_rare and errors[at] > 2.5) or piled))
                or (here.value[at] > 0.97 and excess > 0.3)
            ):
                return None
        # Rounding piles cells on several values, and so moves more of them than any one value holds.
        if (
            self.contrast.sign("rounding")
            and max(self._rounded.values(), default=0) > 1.3 * excess + 2 * here.noise[at]
        ):
            return None
        if self._is_coded and here.value[at] < 0.9 and CODES[min(at, len(CODES) - 1)] in range(9):
            return None
        value = self._value(at, excess)
        full = here.value[at] > 0.995 - 2 * here.noise[at]
        text = (
            f"Is {value} in {'every' if not here.noise[at] else 'about every'} filled row {self.voice.here}, "
            f"against {percent(there.value[at])} {self.voice.there}."
            if full
            else self._holds(value, here.value[at], there.value[at])
        )
        cause = (
            'Typed for "unknown"?'
            if at in np.flatnonzero((CODES < 1) | (CODES > 8))
            else "A default, or copied?"
        )
        return self._found(
            "filler", f"{text} {cause}", Picture(f"Rows with {value}", shares.value[:, at], is_share=True)
        )

    def _rounding(self) -> Finding | None:
        sign = self.contrast.sign("rounding")
        if not sign or (self.moved and sign.errors < 0) or (self._is_coded and self.contrast.sign("shares")):
            return None
        labels, shares = self.figures.rounding[self.column]
        here, there = (side.value for side in self._sides(shares))
        step = float(labels[sign.detail])
        what = "whole numbers" if step == 1 else f"multiples of {step:,.12g}"
        text = self._against(
            f"{percent(here[sign.detail])} of values are {what}", percent(there[sign.detail])
        )
        cause = "Rounded, or estimated?" if sign.errors > 0 else "Computed, or converted?"
        picture = Picture(f"Values that are {what}", shares.value[:, sign.detail], is_share=True)
        return self._found("rounding", f"{text}. {cause}", picture)

    def _shares(self) -> Finding | None:
        sign = self.contrast.sign("shares") or self.contrast.sign("filler")
        is_number = self.column in self.figures.rounding
        if not (sign or self.moved) or (is_number and not self._is_coded and (self.moved or not sign)):
            return None
        labels, shares = self.figures.values[self.column]
        here, there = self._sides(shares)
        gaps = np.nan_to_num(here.value - there.value)
        names = (
            [self._value(at, gaps[at]) if is_number else f'"{labels[at]}"' for at in range(len(labels))]
            if not is_number
            else [f"{code:g}" for code in CODES]
        )
        seen = [side.value > 0.03 + 3 * side.noise for side in (here, there)]
        unseen = [side.value < 0.01 + 2.5 * side.noise for side in (here, there)]
        new, lost = (seen[side] & unseen[1 - side] for side in (0, 1))
        at = int(np.argmax(np.abs(gaps))) if not sign else sign.detail
        if gaps[new].sum() > 0.15 and gaps[lost].sum() < -0.15 and not (new | lost)[len(names) :].any():
            at = int(np.argmax(gaps * new))
            held = (some_of([names[at] for at in np.flatnonzero(side[: len(names)])], 5) for side in seen)
            kind: Kind = "codes"
            text = f"Holds {self._against(*held)}. Coded differently?"
        else:
            at = int(np.argmax(gaps)) if gaps[at] < 0 and gaps.max() > -0.8 * gaps[at] else at
            value = self._value(at, gaps[at]) if is_number else names[at]
            text = self._holds(value, here.value[at], there.value[at])
            kind, text = "shares", f"{text} Other codes, or another kind of rows?"
        title = f"Rows with {self._value(at, gaps[at]) if is_number else names[at]}"
        return self._found(kind, text, Picture(title, shares.value[:, at], is_share=True))

    def _level_or_spread(self) -> Finding | None:
        level, spread = self.contrast.sign("level"), self.contrast.sign("spread")
        if not (level or spread):
            return None
        here, there = self._shape
        # Stray values move the mean by less than they widen the spread.
        if level and not (spread and abs(here.level - there.level) < abs(here.spread - there.spread) * 1.3):
            cause = "Measured differently, or another kind of rows?"
            return self._found("level", f"{self._levels} {cause}", self._level_picture)
        sides = (about(SD_PER_SPREAD * each.spread) for each in (here, there))
        cause = "Mixed units, or stray values?" if here.spread > there.spread else "Too alike to be real?"
        return self._found("spread", f"Varies by about {self._against(*sides)}. {cause}", self._level_picture)

    def _missing(self) -> Finding | None:
        if not self.contrast.sign("missing"):
            return None
        filled = self.figures.filled.at(self.column)
        here, there = (1 - float(side.value) for side in self._sides(filled))
        cause = "Not collected, or lost in export?" if here > there else "Collected only here, or filled in?"
        text = f"Missing in {self._against(percent(here) + ' of rows', percent(there))}. {cause}"
        return self._found("missing", text, Picture("Rows with no value", 1 - filled.value, is_share=True))

    def _relation(self) -> Finding | None:
        sign = self.contrast.sign("relation")
        assert sign and self.figures.correlation
        other = self.figures.columns[int(self.figures.pairs[sign.detail].sum()) - self.column]
        correlation = self.figures.correlation.at(sign.detail)
        here, there = (float(side.value) for side in self._sides(correlation))
        cause = "Is one scale reversed?" if here / there < -0.5 else "Rows out of step, or values made up?"
        text = f"Its correlation with {other} is {self._against(f'{here:.2f}', f'{there:.2f}')}. {cause}"
        return self._found("relation", text, Picture(f"Correlation with {other}", correlation.value), other)

    def _found(self, kind: Kind, text: str, picture: Picture, other: str | None = None) -> Finding:
        voice = self.voice
        return Finding(
            voice.site, self._name, kind, text, voice.sites, other, self.contrast.strength, picture
        )

    def _holds(self, value: str, here: float, there: float) -> str:
        return f"Is {value} in {self._against(percent(here) + ' of filled rows', percent(there))}."

    def _against(self, here: str, there: str) -> str:
        return f"{here} {self.voice.here}, against {there} {self.voice.there}"

    def _sides(self, estimate: Estimate) -> tuple[Estimate, Estimate]:
        return _pooled(estimate, self.contrast.here), _pooled(estimate, self.contrast.there)

    def _value(self, tally: int, excess: float) -> str:
        """A bucket holds many values. Name one if it alone is as round as the pile, and within reach."""
        if tally < len(CODES):
            return f"{CODES[tally]:g}"
        here = self._shape[0]
        for step in sorted((step for step, gain in self._rounded.items() if gain > excess / 2), reverse=True)[
            :1
        ]:
            reach = min(math.ceil(3 * max(each.spread for each in self._shape) / step), 100)
            near = (np.rint(here.level / step) + np.arange(-reach, reach + 1)) * step
            if len(values := near[tally_of(near) == tally]) == 1:
                return f"{values[0]:,.12g}"
        return "one and the same value"

    @property
    def _name(self) -> str:
        return self.figures.columns[self.column]

    @cached_property
    def _is_coded(self) -> bool:
        """Whether the column holds a few small codes, and so is a category in all but name."""
        if self.column not in self.figures.rounding:
            return False
        there = self._sides(self.figures.values[self.column].estimate)[1]
        return bool(np.sort(there.value[: len(CODES)])[-4:].sum() > 0.93 - 4 * there.noise.min())

    @cached_property
    def _rounded(self) -> dict[float, float]:
        """By step, how much more of the cells here are its multiples."""
        labels, shares = self.figures.rounding[self.column]
        here, there = self._sides(shares)
        return dict(zip(map(float, labels), np.nan_to_num(here.value - there.value), strict=True))

    @cached_property
    def _shapes(self) -> tuple[list[Shape], list[Shape]]:
        """Of every column, here and there. The errors allow for the natural variety of sites."""
        figures, shapes = self.figures, []
        for lines in (self.contrast.here, self.contrast.there):
            level, spread = _pooled(figures.level, lines), _pooled(figures.spread, lines)
            loose = np.sqrt((0.06 + 1.6 / figures.cells[list(lines)].mean(axis=0)) / len(lines))
            errors = (
                np.hypot(level.noise, loose * spread.value),
                np.hypot(spread.noise / spread.value, 0.6 * loose),
            )
            shapes.append(
                list(map(Shape._make, np.column_stack([level.value, spread.value, *errors]).tolist()))
            )
        return shapes[0], shapes[1]

    @property
    def _shape(self) -> tuple[Shape, Shape]:
        return self._shapes[0][self.column], self._shapes[1][self.column]

    @property
    def _levels(self) -> str:
        return f"About {self._against(*(about(each.level, each.spread) for each in self._shape))}."

    @property
    def _level_picture(self) -> Picture:
        level, spread = (each.value[:, self.column] for each in (self.figures.level, self.figures.spread))
        return Picture(f"Mean of {self._name}, and its usual range", level, SD_PER_SPREAD * spread)


def _pooled(estimate: Estimate, lines: Sequence[int]) -> Estimate:
    """The mean over some sites, in which those that are mostly noise count for little."""
    value, noise = (each[list(lines)] for each in estimate)
    floor: Floats = np.median(noise, axis=0) + 1e-300
    weights = np.where(np.isnan(value), 0, 1 / (1 + (noise / floor) ** 2))
    weights /= weights.sum(axis=0)
    return Estimate((weights * np.nan_to_num(value)).sum(axis=0), np.hypot.reduce(weights * noise, axis=0))
