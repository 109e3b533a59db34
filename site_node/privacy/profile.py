"""The profile: noisy sums about each column by itself."""

import math

import numpy as np

from protocol.messages.profile import Profile
from site_node.privacy.cells import Cells
from site_node.privacy.noise import Budget


def profile_of(cells: Cells, budget: Budget, weight: float) -> Profile:
    numbers, categories = max(cells.numbers.shape[1], 1), max(cells.codes.shape[1], 1)
    filled = ~np.isnan(cells.numbers)
    forms = np.hstack([cells.numbers < 0, filled & (cells.numbers != np.rint(cells.numbers))])
    return Profile(
        weight=weight,
        filled=budget.sum("filled", 0.4, filled, math.sqrt(numbers)),
        forms=budget.sum("forms", 0.4, forms, math.sqrt(2 * numbers)),
        values=budget.sum("values", 0.2, cells.indicators(), math.sqrt(categories)),
    )
