"""A batch's profile: noisy sums about each column by itself, and what their places mean."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from protocol.messages.base import Matrix, Message, Vector
from protocol.messages.schema import Schema

FARTHEST = 4.0  # scales from the centre; a cell beyond counts as if it were there

# Small codes, and what people type for "unknown". Each has a tally of its own.
CODES = np.array([-9999, -999, -99, -9, -1, *range(10), 88, 99, 888, 999, 9999, 99999], np.float64)
BUCKETS = 61  # share all other numbers. A prime, so that 61 neighbours in any decimal place never meet
TALLIES = len(CODES) + BUCKETS
FORMS = 5  # not negative, and a multiple of each of the four `steps`
_ROUNDING = 2e-3  # sums are of whole steps, so even one without noise falls a little short


def tally_of(numbers: NDArray[np.float64]) -> NDArray[np.int64]:
    """The tally that each number counts in, which is the same at every site; -1 for NaN."""
    # To four decimals, or to four digits if that is finer. So single and double precision agree.
    sizes = np.abs(numbers)
    digits, odd = np.clip(numbers, -1e300, 1e300) * 1e4, ~((sizes > 0.11) & (sizes < 1e14))
    finite = np.clip(np.nan_to_num(numbers[odd]), -1e300, 1e300)  # the others need no slow logarithm
    decimals = 3 - np.floor(np.log10(np.clip(np.abs(finite), 1e-300, 0.5)))
    digits[odd] = np.rint(finite * 10**decimals) % BUCKETS
    tallies, whole = np.rint(digits).astype(np.int64), numbers == np.rint(numbers)
    tallies += len(CODES) - tallies // BUCKETS * BUCKETS
    code = np.searchsorted(CODES[:-1], numbers[whole])
    tallies[whole] = np.where(CODES[code] == numbers[whole], code, tallies[whole])
    tallies[np.isnan(numbers)] = -1
    return tallies


def steps(scales: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each scale, four steps that people round to: 1, and three near the scale, such as 10, 5 and 1."""
    coarsest = 10 ** np.floor(np.log10(3 * scales))
    return np.stack([np.ones_like(scales), coarsest, coarsest / 2, coarsest / 10])


class NoisySum(Message):
    """`noise` is the standard deviation of what was added to each value: 0 for one owner's files."""

    values: Matrix
    noise: Annotated[float, Field(ge=0)]


class Profile(Message):
    """Each sum has one line. Numbers and categories are each in the schema's order."""

    weight: Annotated[float, Field(ge=0)]  # of the rows summed: their count, or that of their persons
    filled: NoisySum  # cells, by number and then by category
    level: NoisySum  # (x - centre) / scale, by number
    spread: NoisySum  # the size of that, less 1
    forms: NoisySum  # cells that have a form less those that do not, by form and then by number
    tallies: NoisySum  # cells, by number and then by tally
    values: NoisySum  # rows, by each category's named values and then its others

    def fits(self, schema: Schema) -> bool:
        numbers, values = len(schema.numbers), sum(len(each.values) + 1 for each in schema.categories)
        sums = (self.filled, self.level, self.spread, self.forms, self.tallies, self.values)
        sizes = (
            numbers + len(schema.categories),
            numbers,
            numbers,
            FORMS * numbers,
            TALLIES * numbers,
            values,
        )
        return all(each.values.shape == (1, size) for each, size in zip(sums, sizes, strict=True))

    @property
    def filled_shares(self) -> Vector:
        """By number and then by category. A count within the noise of none or all is taken as that."""
        share, doubt = (each / (self.weight or 1) for each in (self.filled.values[0], 3 * self.filled.noise))
        return np.where(share >= 1 - _ROUNDING - doubt, 1, np.where(share <= min(doubt, 0.1), 0, share))

    @property
    def never_negative(self) -> NDArray[np.bool_]:
        """As far as the noise lets one tell."""
        return self._always(0)

    @property
    def whole(self) -> NDArray[np.bool_]:
        """As far as the noise lets one tell."""
        return self._always(1)

    def _always(self, form: int) -> NDArray[np.bool_]:
        filled = self.filled_shares[: self.level.values.size] * self.weight
        exceptions = (filled - self.forms.values.reshape(FORMS, -1)[form]) / 2
        noise = np.hypot(self.forms.noise, self.filled.noise * (filled < self.weight)) / 2
        return np.asarray(exceptions <= np.minimum(3 * noise, filled / 3) + _ROUNDING * filled)
