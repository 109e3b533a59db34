"""The profile: six noisy sums about each column by itself. A missing cell adds zero to all of them."""

import math

import numpy as np

from protocol.messages.profile import FARTHEST, FORMS, TALLIES, Profile, steps, tally_of
from site_node.privacy.cells import Cells
from site_node.privacy.noise import Budget


def profile_of(cells: Cells, budget: Budget, weight: float) -> Profile:
    schema = cells.schema
    # A kind of column that the table lacks still gets a sliver, so that every profile has the same sums.
    numbers, categories = len(schema.numbers) or 0.01, len(schema.categories) or 0.01
    part = 1 / (100 * numbers + 68 * categories)  # a number gets 100 parts of the budget, and a category 68
    filled = ~np.isnan(cells.numbers)
    scaled = np.where(filled, np.clip(cells.scaled, -FARTHEST, FARTHEST), 0)
    forms = [cells.numbers >= 0]
    with np.errstate(all="ignore"):
        for step in steps(np.array([each.scale for each in schema.numbers])):
            multiples = cells.numbers / step
            multiples -= np.rint(multiples)
            forms.append(np.abs(multiples, out=multiples) < 1e-3)
    return Profile(
        weight=weight,
        filled=budget.sum(
            "filled",
            18 * (numbers + categories) * part,
            np.hstack([filled, cells.codes >= 0]),
            math.sqrt(max(len(schema.numbers) + len(schema.categories), 1)),
        ),
        # These two bounds leave room for one far cell among ordinary ones. A longer row is cut.
        level=budget.sum("level", 14 * numbers * part, scaled, math.sqrt(13 + 3 * numbers)),
        spread=budget.sum(
            "spread", 14 * numbers * part, np.abs(scaled) - filled, math.sqrt(8 + 1.5 * numbers)
        ),
        forms=budget.sum(
            "forms",
            24 * numbers * part,
            np.hstack([(2 * form.astype(np.int8) - 1) * filled for form in forms]),
            math.sqrt(FORMS * numbers),
        ),
        tallies=budget.count(
            "tallies", 30 * numbers * part, tally_of(cells.numbers), [TALLIES] * len(schema.numbers)
        ),
        values=budget.count(
            "values",
            50 * categories * part,
            cells.codes,
            [len(each.values) + 1 for each in schema.categories],
        ),
    )
