"""`fit` and `top` remark on the gross findings, and on nothing else."""

import numpy as np
import pandas as pd
import pytest

import farflung
from protocol.errors import Advice
from tests.compare.trials import changed, fahrenheit, trial

TABLES = trial(200, sites=3)


def faults(tables):
    return farflung.top(tables, n=1, k=3).agreement.faults


@pytest.mark.filterwarnings("ignore::protocol.errors.Advice")
@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"temperature": fahrenheit}, "Fahrenheit instead of Celsius?"),
        ({"crp": lambda t: t.crp / 10}, "10 times smaller?"),
        ({"pulse": 0}, "About 0 here"),
        ({"pulse": lambda t: t.pulse.mask(t.index < 40, 999)}, 'a code for "unknown"?'),
        ({"sex": lambda t: t.sex.str[0]}, 'Holds "f", "m" here'),
    ],
)
def test_a_gross_fault_is_remarked_on(columns, words):
    (remark,) = faults(changed(TABLES, **columns))
    assert remark.startswith(f"Check west, {next(iter(columns))}: ")
    assert words in remark


@pytest.mark.parametrize("wild", [0, 1, 3])
@pytest.mark.parametrize("sites", [2, 3, 6])
def test_clean_sites_and_a_few_wild_rows_draw_no_remark(sites, wild):
    assert faults(changed(trial(200, sites), pulse=lambda t: t.pulse.mask(t.index < wild, 7200))) == []


def test_heavy_tails_at_two_sites_draw_no_remark():
    north, south = np.random.default_rng(0).standard_cauchy((2, 500, 200))
    assert faults({"north": north, "south": south}) == []


def test_of_two_sites_both_are_named_and_python_warns(tmp_path):
    with pytest.warns(Advice, match=r"temperature: About 36\.\d at upland, against 98\.\d at west"):
        model = farflung.fit(changed(trial(200, sites=2), temperature=fahrenheit), detectors="kmeans")
    farflung.write_report(tmp_path / "fit.html", model)
    page = (tmp_path / "fit.html").read_text()
    assert "Celsius instead of Fahrenheit?" in page[: page.index("</header>")]


@pytest.mark.parametrize("job", [["top"], ["fit", "--epsilon", "8", "-o", "m.ffm"]])
@pytest.mark.slow
def test_the_commands_print_units_written_in_cells(command, tmp_path, job):
    for name, table in TABLES.items():
        unit = "lb" if name == "west" else "kg"
        weights = [f"{each} {unit}" for each in table.weight.fillna(75)]
        pd.DataFrame({"age": table.age, "weight": weights}).to_csv(tmp_path / f"{name}.csv", index=False)
    printed = command(*job, *(f"{name}.csv" for name in TABLES)).stderr
    assert "Check west, weight: Written in lb here, but in kg elsewhere." in printed
