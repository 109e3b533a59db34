"""A batch's profile: noisy sums about each column by itself."""

import numpy as np

from protocol.messages.base import Matrix, Message, Vector


class NoisySum(Message):
    """`noise` is the standard deviation of what was added to each value: 0 for one owner's files."""

    values: Matrix
    noise: float


class Profile(Message):
    """Each sum has one line. Numbers and categories are each in the schema's order."""

    weight: float  # of the rows summed: their count, or that of their persons
    filled: NoisySum  # cells, by number
    forms: NoisySum  # the negative cells by number, then those that are not whole
    values: NoisySum  # rows, by each category's named values and then its others

    @property
    def filled_shares(self) -> Vector:
        return self._share(self.filled)

    @property
    def never_negative(self) -> np.typing.NDArray[np.bool_]:
        """As far as the noise lets one tell."""
        return np.split(self._rare(self.forms), 2)[0]

    @property
    def whole(self) -> np.typing.NDArray[np.bool_]:
        """As far as the noise lets one tell."""
        return np.split(self._rare(self.forms), 2)[1]

    def _share(self, counts: NoisySum) -> Vector:
        """A count within the noise of none or all is taken as that."""
        line, doubt = counts.values[0], 2.5 * counts.noise
        return np.where(line >= self.weight - doubt, 1, np.where(line <= doubt, 0, line / self.weight))

    def _rare(self, counts: NoisySum) -> np.typing.NDArray[np.bool_]:
        return np.asarray(counts.values[0] <= min(3 * counts.noise, self.weight / 3))
