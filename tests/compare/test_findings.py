"""Each kind of fault gives one finding, whose figures are those of the table."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import farflung
from benchmarks.compare import Score, simulated
from coordinator.compare.standing import Standing, chance
from protocol.errors import InputError
from tests.compare.trials import changed, fahrenheit, named, published, trial

TABLES = trial()
RELEASES = {name: published(name, table) for name, table in TABLES.items()}
SOME = np.arange(400) % 4 == 0


def with_west(**columns):
    return farflung.compare(RELEASES | {"west": TABLES["west"].assign(**columns)})


def test_a_clean_trial_has_no_finding():
    result = farflung.compare(RELEASES)
    assert repr(result) == "Nothing stands out. Compared 13 columns of 2,400 rows at 6 sites."


@pytest.mark.parametrize(
    ("columns", "kind", "words"),
    [
        ({"temperature": fahrenheit}, "unit", "Fahrenheit instead of Celsius?"),
        ({"weight": lambda t: t.weight * 2.2046}, "unit", "Pounds instead of kilograms?"),
        ({"height": lambda t: (t.height / 2.54).round()}, "unit", "Inches instead of centimetres?"),
        ({"height": lambda t: t.height / 100}, "unit", "100 times smaller?"),
        ({"glucose": lambda t: t.glucose * 18}, "unit", "18 times larger?"),
        ({"crp": lambda t: t.crp * 10}, "unit", "10 times larger?"),
        ({"crp": lambda t: -t.crp}, "unit", "Signs reversed?"),
        ({"crp": lambda t: t.crp.mask(t.index < 30, -1)}, "filler", 'Does -1 stand for "unknown"?'),
        ({"glucose": 0}, "filler", "Every value is 0 here"),
        ({"pulse": 72}, "filler", "Every value is 72 here"),
        ({"pulse": lambda t: t.pulse.mask(SOME, 999)}, "filler", "25% of values are 999 here, against 0%"),
        ({"crp": lambda t: t.crp.mask(SOME, 999)}, "filler", 'Does 999 stand for "unknown"?'),
        ({"systolic": lambda t: t.systolic.mask(SOME, 120)}, "filler", "are 120 here"),
        ({"sex": lambda t: t.sex.str[0]}, "codes", 'Holds "f", "m" here, against "female", "male"'),
        ({"smoker": lambda t: t.smoker + 1}, "codes", "Holds 1, 2 here, against 0, 1"),
        ({"smoker": lambda t: 1 - t.smoker}, "shares", "of values are 1 here"),
        ({"pulse": lambda t: t.pulse + 14}, "level", "Measured differently"),
        ({"age": lambda t: (58 + (t.age - 58) / 3).round()}, "spread", "Too alike to be real?"),
        ({"age": lambda t: t.age.mask(SOME | np.roll(SOME, 1))}, "missing", "Missing in 50% of the rows"),
        ({"age": np.nan}, "missing", "Missing in nearly all of the rows here, against 0%"),
        ({"systolic": lambda t: t.systolic.round(-1)}, "rounding", "100% of values are multiples of 10"),
        ({"pulse": lambda t: t.pulse.map("{:.0f} or so".format)}, "kind", "Holds text here, but numbers"),
    ],
)
def test_one_fault_gives_one_finding(columns, kind, words):
    result = with_west(**columns)
    assert named(result) == [("west", *columns, kind)]
    assert words in result.findings[0].text


@pytest.mark.parametrize("pair", [("systolic", "diastolic"), ("glucose", "temperature")])
def test_a_swap_is_one_finding(pair):
    one, other = pair
    (finding,) = with_west(**{one: TABLES["west"][other], other: TABLES["west"][one]}).findings
    assert (finding.site, finding.kind, {finding.column, *finding.other_columns}) == ("west", "swap", {*pair})


def test_a_column_out_of_step_has_the_correlations_of_the_table():
    shuffled = np.roll(TABLES["west"].diastolic, 1)
    (finding,) = with_west(diastolic=shuffled).findings
    assert (finding.kind, {finding.column, *finding.other_columns}) == ("relation", {"systolic", "diastolic"})
    usual = np.median([each.systolic.corr(each.diastolic) for each in list(TABLES.values())[:-1]])
    own = np.corrcoef(TABLES["west"].systolic, shuffled)[0, 1]
    assert list(map(float, re.findall(r"-?0\.\d\d", finding.text))) == pytest.approx([own, usual], abs=0.04)


@pytest.mark.parametrize("size", [1e-9, 1, 1e12])
def test_the_sentence_has_the_means_of_the_table_at_any_size(size):
    tables = {name: table[["weight", "age"]] * [size, 1] for name, table in TABLES.items()}
    tables = changed(tables, weight=lambda t: t.weight * 1000)
    (finding,) = farflung.compare(tables).findings
    said = re.match(
        r"About (\S+) here, against (\S+) elsewhere. Another unit, with values 1,000", finding.text
    )
    means = [table.weight.mean() for table in tables.values()]
    expected = [means[-1], np.median(means[:-1])]
    assert [float(each.replace(",", "")) for each in said.groups()] == pytest.approx(expected, rel=0.01)


def test_gaps_in_several_columns_are_one_finding():
    result = with_west(**{name: TABLES["west"][name].mask(~SOME) for name in ("age", "pulse", "height")})
    (finding,) = result.findings
    assert {finding.column, *finding.other_columns} == {"age", "pulse", "height"}


def test_columns_that_a_site_lacks_or_renames():
    tables = {name: table[["age", "pulse", "crp"]] for name, table in TABLES.items()}
    tables |= {
        "west": tables["west"].rename(columns={"pulse": "HR"}),
        "east": tables["east"][["age", "pulse"]],
    }
    result = farflung.compare(tables)
    assert sorted(named(result)) == [("east", "crp", "column"), ("west", "pulse", "column")]
    assert "absent here, but present elsewhere. Is it called HR here?" in repr(result)
    assert named(farflung.compare(tables, optional="crp", ignore=["pulse", "hr"])) == []


def test_an_id_or_address_that_only_one_site_offers_is_no_finding():
    result = with_west(payment=np.arange(400), email=[f"p{each}@example.org" for each in range(400)])
    assert named(result) == []


def test_units_written_in_cells():
    def written(table, unit, factor=1):
        return pd.DataFrame({"weight": [f"{each * factor:.1f} {unit}" for each in table.weight.dropna()]})

    tables = {name: written(table, "KG" if name == "east" else "kg") for name, table in TABLES.items()}
    (finding,) = farflung.compare(tables | {"west": written(TABLES["west"], "lb", 2.2)}).findings
    assert str(finding) == "west, weight: Written in lb here, but in kg elsewhere. Not converted?"


@pytest.mark.parametrize(("sites", "faulty"), [(2, ["west"]), (4, ["west", "east"])])
@pytest.mark.parametrize(("columns", "kind"), [({"temperature": fahrenheit}, "unit"), ({"age": 0}, "filler")])
def test_equal_halves_differ_and_neither_is_blamed(sites, faulty, columns, kind):
    result = farflung.compare(changed(trial(sites=sites), *faulty, **columns))
    if sites == 4 and kind == "filler":  # an age of 0 in every row is wrong, however many sites have it
        assert {each.kind for each in result.findings} == {kind}
        assert {site for each in result.findings for site in each.sites} == set(faulty)
    else:
        assert named(result) == [(None, *columns, kind)]
        assert all(site in result.findings[0].text for site in result.releases)


def test_two_faulty_sites_do_not_hide_each_other():
    result = farflung.compare(changed(TABLES, "east", "west", temperature=fahrenheit))
    assert sorted(named(result)) == [("east", "temperature", "unit"), ("west", "temperature", "unit")]


def test_columns_that_describe_a_site_are_no_finding():
    tables = {
        name: table[["age"]].assign(
            clinic=name, latitude=50.5 + 1.37 * at, nurse=np.resize([f"{name} a", f"{name} b"], 400)
        )
        for at, (name, table) in enumerate(TABLES.items())
    }
    result = farflung.compare(tables)
    assert named(result) == []
    assert set(result.as_dict()["not_compared"]) == {"clinic", "latitude", "nurse"}


def test_rows_that_come_in_sets_are_no_fillers():
    """Each of five persons has a site's weight on many rows."""
    tables = {
        name: table[["pulse"]].assign(weight=table.weight.dropna()[:5].repeat(80).values)
        for name, table in TABLES.items()
    }
    assert [each for each in named(farflung.compare(tables)) if each[2] == "filler"] == []


def test_a_few_wild_rows_are_no_fault_of_the_site():
    assert named(with_west(pulse=lambda t: t.pulse.mask(t.index < 3, 1e9))) == []


def test_small_sites_are_named_and_a_wrong_unit_shows_even_there():
    small = {"west": TABLES["west"][:20], "east": TABLES["east"][:20], "south": TABLES["south"][:5]}
    result = farflung.compare(RELEASES | changed(small, temperature=fahrenheit))
    assert named(result) == [("west", "temperature", "unit")]
    assert result.remarks() == [
        "Too small to tell, unless a fault is gross: east.",
        "Too few rows to take part: south.",
    ]


@pytest.mark.parametrize(("unlucky", "least"), [(None, 9), ("west", 6), ("east", 6)])
def test_a_wrong_unit_shows_at_30_rows_through_the_noise(unlucky, least):
    """In ten draws. At an unlucky site, the noise has taken each count of filled cells below zero."""
    tables, found = changed(trial(30, sites=4), temperature=fahrenheit), 0
    for _ in range(10):
        releases = {name: published(name, table, epsilon=8) for name, table in tables.items()}
        if unlucky:
            releases[unlucky].batches[0].profile.filled.values[:] = -5
        found += ("west", "temperature", "unit") in named(farflung.compare(releases))
    assert found >= least


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"temperature": fahrenheit}, "Mostly above 3"),
        ({"pulse": lambda t: t.pulse + 14}, "Measured differently"),
        ({"age": np.nan}, "Missing in nearly all"),
    ],
)
def test_a_change_between_batches_has_its_date(columns, words):
    west = TABLES["west"]
    release = published("west", west[:150], west[150:300], west[300:].assign(**columns))
    result = farflung.compare(RELEASES | {"west": release})
    assert named(result) == [("west", *columns, "change")]
    assert words in result.findings[0].text
    assert "in the rows published since 2030-03-01, against" in result.findings[0].text


def test_a_switch_to_fahrenheit_is_no_filler_though_many_values_are_99():
    west = trial(6_000)["west"].assign(temperature=np.random.default_rng(0).normal(36.9, 0.5, 6_000).round(1))
    release = published("west", west[:3_000], west[3_000:].assign(temperature=fahrenheit))
    found = farflung.compare(RELEASES | {"west": release}).findings
    assert ["Another unit?" in each.text for each in found if each.column == "temperature"] == [True]


@pytest.mark.parametrize("sites", [2, 4])
def test_a_season_that_moves_every_site_is_no_change(sites):
    releases = {
        name: published(name, table[:200], table[200:].assign(pulse=lambda t: t.pulse + 14))
        for name, table in trial(sites=sites).items()
    }
    assert named(farflung.compare(releases)) == []


@pytest.mark.parametrize(
    ("sources", "options", "words"),
    [
        ([TABLES["west"]], {}, "pass --site COLUMN"),
        ([TABLES["west"], TABLES["east"][:3]], {}, "too few at site2"),
        (RELEASES, {"ignore": "puls"}, "no site has that column"),
        (RELEASES, {"missing": "999"}, "farflung site renew"),
        (RELEASES, {"ignore": list(TABLES["west"])}, "No column is left"),
    ],
)
def test_refusals(sources, options, words):
    with pytest.raises(InputError, match=words):
        farflung.compare(sources, **options)


def test_the_tail_is_close_to_students():
    errors, freedom = np.meshgrid(np.linspace(2, 8, 13), [8.0, 16, 60])
    found = chance(Standing(errors, errors, freedom, errors))
    assert found == pytest.approx(2 * stats.t.sf(errors, freedom), rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(("epsilon", "least"), [(None, 0.95), (8, 0.8)])
def test_most_faults_are_found_and_few_clean_sites_blamed(epsilon, least):
    score = Score()
    for study in simulated(12, (300, 1_000), 3, 30):
        score.add(study, farflung.compare(study.tables, epsilon=epsilon).findings)
    assert np.mean(score.hits["all"]) >= least
    assert np.mean(score.hits["blamed"]) <= (0.08 if epsilon else 0.05)  # the noise cannot be seeded
