"""The profile's sums, against counts made by hand."""

import numpy as np
import pytest

from protocol.messages.profile import CODES, FORMS, TALLIES, tally_of
from protocol.messages.schema import DeclaredCategory, DeclaredNumber, Schema
from site_node.privacy.cells import Cells
from site_node.privacy.noise import Budget
from site_node.privacy.profile import profile_of

NUMBER = DeclaredNumber(name="x", centre=120, scale=8)
CATEGORY = DeclaredCategory(name="sex", values=("f", "m"))


def profile(columns, numbers, codes, rho=None):
    budget = Budget(rho, np.ones(len(numbers)))
    cells = Cells(Schema(columns=columns), np.array(numbers, float), np.array(codes, np.int64))
    return profile_of(cells, budget, len(numbers)), budget


def test_sums_by_hand():
    found, _ = profile(
        (NUMBER, CATEGORY), [[120], [125], [116.5], [999], [np.nan]], [[0], [1], [1], [2], [-1]]
    )
    assert found.fits(Schema(columns=(NUMBER, CATEGORY)))
    assert found.filled.values[0] == pytest.approx([4, 4], abs=1e-3)
    assert found.level.values[0] == pytest.approx([(5 - 3.5) / 8 + 4], abs=1e-3)
    assert found.spread.values[0] == pytest.approx([(5 + 3.5) / 8 + 4 - 4], abs=1e-3)
    assert found.forms.values[0] == pytest.approx([4, 3 - 1, 1 - 3, 2 - 2, 3 - 1], abs=1e-3)
    assert found.tallies.values[0, CODES.tolist().index(999)] == pytest.approx(1)
    assert found.tallies.values.sum() == pytest.approx(4)
    assert found.values.values[0] == pytest.approx([1, 2, 1])
    assert (found.never_negative[0], found.whole[0]) == (True, False)


def test_neighbouring_values_have_tallies_of_their_own():
    for step in (0.01, 0.1, 1, 10):
        assert len(set(tally_of(2000 + step * np.arange(61)))) == 61


@pytest.mark.parametrize(("numbers", "categories"), [(1, 1), (1, 0), (0, 1), (0, 0)])
def test_the_sums_spend_the_budget_and_no_more(numbers, categories):
    columns = (NUMBER,) * numbers + (CATEGORY,) * categories
    found, budget = profile(columns, np.full((3, numbers), 1e300), np.zeros((3, categories)), rho=0.21)
    assert 0.2099 < sum(budget.spent.values()) <= 0.21
    assert (found.forms.values.size, found.tallies.values.size) == (FORMS * numbers, TALLIES * numbers)
