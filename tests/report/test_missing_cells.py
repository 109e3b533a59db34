"""However many cells are missing, they take one line above the list, and an empty column leads it."""

import numpy as np
import pandas as pd
import pytest

import farflung
from farflung.cli.output import print_agreement
from farflung.cli.score import print_scores

pytestmark = pytest.mark.xdist_group("report")


def test_missing_cells_take_one_line(read, capsys):
    whole = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 12)), columns=list("abcdefghijkl"))
    gaps = whole.mask(np.arange(100)[:, None] < np.arange(12))
    tables = {"north": gaps, "west": gaps.assign(b=np.nan)}
    found = farflung.top(tables, k=5)
    print_agreement(found.agreement)
    line = "Wholly empty: b at west. Missing cells, the most first: b (101), l (22), k (20) and 8 more."
    assert line in capsys.readouterr().err.splitlines()
    assert line in read(found)

    scored = farflung.score(farflung.top(whole, k=5, solving_set=True).model, tables)
    print_scores(scored)
    printed, page = capsys.readouterr(), read(scored)
    line = "Wholly empty: b at west. Other cells are missing in 11 columns, most in l at north (11.0%)."
    assert printed.err == f"{line}\n"
    assert "Missing cells (the emptiest 10 of 22; --json has all)" in printed.out
    assert page.index(line) < page.index("Sites") < page.index("b west 100 100.0% l north 11 11.0%")
