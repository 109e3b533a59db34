"""Columns that hold numbers, yet measure nothing: dates, counters and what rounding left over."""

import numpy as np
import pandas as pd
import pytest

import farflung
from protocol.errors import Advice
from site_node.tables.looks.identifiers import number_look

RANDOM = np.random.default_rng(0)
DAYS = pd.Series(pd.date_range("2023-11-20", periods=100, freq="17h").repeat(3))
VISITS = np.concatenate([np.arange(1, count) for count in RANDOM.integers(2, 7, 120)])[:300]


def packed(form):
    return DAYS.dt.strftime(form).astype(float)


@pytest.mark.parametrize(
    ("name", "values", "look"),
    [
        ("seen", packed("%Y%m%d"), "date"),
        ("seen", [20240305] * 100, "date"),
        ("seen", [0, 0, 0, 99999999, np.nan, *packed("%Y%m%d")], "date"),
        ("seen", [np.nan] * 1500 + [*packed("%Y%m%d")], "date"),
        ("seen", packed("%Y%m"), "date"),
        ("seen", packed("%Y%m%d%H%M%S"), "date"),
        ("created_at", np.arange(1.7e9, 1.71e9, 1e5) + 0.5, "date"),
        ("VisitDate", RANDOM.integers(45000, 45300, 300), "date"),
        ("created", RANDOM.integers(45000, 45300, 300), "date"),
        ("seen", (45000 + np.arange(300) * 31 / 24).round(9), "date"),
        ("salary", RANDOM.normal(45000, 500, 300).round(2), None),
        ("fiscal_year", DAYS.dt.year, "date"),
        ("Month", DAYS.dt.month, "date"),
        ("day", DAYS.dt.day, "date"),
        ("hour", DAYS.dt.hour, "clock"),
        ("redcap_repeat_instance", RANDOM.permutation(VISITS), "counter"),
        ("AESEQ", VISITS, "counter"),
        ("visits", RANDOM.permutation(VISITS), None),
        ("birth_year", RANDOM.integers(1940, 2000, 300), None),
        ("cigarettes_per_day", RANDOM.integers(0, 30, 300), None),
        ("visits_last_year", RANDOM.integers(0, 9, 300), None),
        ("spend_to_date", RANDOM.normal(500, 9, 300), None),
        ("price", RANDOM.integers(19_000, 21_000, 30) * 1000, None),
        ("smoker", np.arange(300) % 2, None),
    ],
)
def test_looks(name, values, look):
    assert number_look(name, np.array(values, float)) == look


def table(**columns):
    frame = pd.DataFrame({"x": RANDOM.normal(size=300), **columns})
    frame.loc[7, "x"] = 6
    return frame


def roles(result):
    return {each["name"]: (each["role"], each["note"]) for each in result.as_dict()["columns"]}


def test_dates_and_counters_are_labels_unless_kept():
    frame = table(seen=packed("%Y%m%d").to_numpy(), month=DAYS.dt.month_name().to_numpy(), instance=VISITS)
    assert [role for role, _ in roles(farflung.top(frame)).values()] == ["number", "label", "label", "label"]
    kept = farflung.top(frame, keep=["seen", "month", "instance"])
    assert [role for role, _ in roles(kept).values()] == ["number", "number", "category", "number"]
    spelt_oddly = table(visit_date=DAYS.dt.strftime("day %j of %Y").to_numpy()[np.arange(300) // 30 * 30])
    assert roles(farflung.top(spelt_oddly))["visit_date"][0] == "label"
    with pytest.warns(Advice, match="'hour' is measured"):
        farflung.top(table(hour=DAYS.dt.hour.to_numpy()))


@pytest.mark.parametrize(
    ("usual", "odd"),
    [(0.3, 0.1 + 0.2), (0, 5.4e-79), (0, 0.1 + 0.2 - 0.3), (0, -1.8e-12), (98.6, float(np.float32(98.6)))],
)
def test_rounding_residue_changes_nothing(usual, odd):
    clean = table(dose=float(usual))
    frame = clean.assign(dose=np.where(np.arange(300) % 100, usual, odd))
    expected = [each.weight for each in farflung.top(clean).outliers]
    for source in (frame, frame.to_numpy()):
        assert [each.weight for each in farflung.top(source).outliers] == pytest.approx(expected)
    assert farflung.top(frame, keep="dose").outliers[0].row % 100 == 0


def test_residue_that_fills_a_site_changes_nothing():
    sites = [table(dose=0.3), table(dose=0.1 + 0.2)[20:25]]
    assert farflung.top(sites).outliers[0].row == 7


@pytest.mark.parametrize(("offset", "spread"), [(0, 1e-20), (1e9, 1), (1, 1e-9)])
def test_small_differences_that_are_real_are_measured(offset, spread):
    values = RANDOM.normal(size=300)
    values[9] = 30
    assert farflung.top(table(dose=offset + spread * values)).outliers[0].row == 9
