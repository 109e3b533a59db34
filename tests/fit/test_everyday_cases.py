"""Ordinary tables that a model can get wrong: a wrong unit, skew, many columns, few values, made-up rows."""

import numpy as np
import pandas as pd
import pytest

import farflung

QUICK = {"detectors": "kmeans"}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def vitals(random, count):
    height = random.normal(170, 9, count)
    return pd.DataFrame(
        {
            "temperature": random.normal(36.8, 0.4, count).round(1),
            "pulse": random.normal(72, 10, count).round(),
            "height": height.round(),
            "weight": (0.9 * height - 80 + random.normal(0, 3, count)).round(1),
        }
    )


def ordinary(**cells):
    return pd.DataFrame({"temperature": 36.8, "pulse": 72.0, "height": 170.0, "weight": 73.0} | cells)


@pytest.fixture(scope="module")
def hospitals():
    random = np.random.default_rng(0)
    sites = {name: vitals(random, 800) for name in ("north", "south", "east", "west")}
    sites["west"]["temperature"] = (sites["west"].temperature * 1.8 + 32).round(1)
    return sites


@pytest.fixture(scope="module")
def model(hospitals):
    return farflung.fit(hospitals, **QUICK)


def test_a_site_in_fahrenheit_does_not_blind_the_others(model):
    fevers = ordinary(temperature=[31, 43.9, 98.6, 37.2])
    at_north = model.score(fevers, site="north")
    assert at_north[3] < 1 < 3 < at_north[:2].min() < at_north[:2].max() < at_north[2]
    assert (model.score(fevers) > 1).tolist() == [True, True, False, False]
    assert (model.score(fevers, site="west") > 1).tolist() == [True, True, False, True]
    (found,) = farflung.score(model, {"north": fevers[2:]}).worst
    assert (found.reasons[0].column, found.reasons[0].basis) == ("temperature", "expected")
    assert found.reasons[0].usual == pytest.approx(36.8, abs=0.5)


@pytest.mark.parametrize("sites", [2, 5])
@pytest.mark.parametrize("factor", [1_000, 0.001])
def test_a_site_in_other_units_neither_blinds_the_others_nor_draws_their_alerts(random, sites, factor):
    tables = [vitals(random, 600) for _ in range(sites)]
    tables[-1]["weight"] *= factor
    model = farflung.fit(tables, **QUICK)
    assert (model.score(ordinary(weight=[45, 100, 73 * factor]), site="site1") > 1).all()
    assert max(np.mean(model.score(rows, site=f"site{at}") > 1) for at, rows in enumerate(tables, 1)) < 0.03


def test_a_file_named_like_a_site_is_that_sites(model, tmp_path):
    row = ordinary(temperature=[98.6])
    for name, flagged in (("North", 1), ("north_feb 2", 1), ("west", 0), ("north-east", 0), ("elsewhere", 0)):
        row.to_csv(path := tmp_path / f"{name}.csv", index=False)
        assert (model.score(path)[0] > 1) == len(farflung.score(model, path).worst) == flagged
    with pytest.raises(farflung.InputError, match=r"no site 'nroth'\. It has north"):
        model.score(row, site="nroth")


def test_score_says_when_a_table_is_no_sites_and_when_most_of_it_is_flagged(model, hospitals):
    assert farflung.score(model, hospitals).remarks() == []
    (remark,) = farflung.score(model, {"may": hospitals["north"]}).remarks()
    assert "none is named like may" in remark
    (remark,) = farflung.score(model, {"west": hospitals["north"]}).remarks()
    assert remark.startswith("Far more rows are flagged at west")


@pytest.mark.parametrize("small", [40, 300])
def test_a_small_site_with_one_cell_in_another_sites_unit_is_not_excused(random, small):
    def patients(rows):
        return vitals(random, rows).assign(lab=random.lognormal(0, 0.35, rows))

    tables = {"a": patients(20_000), "b": patients(3_000), "c": patients(800), "d": patients(small)}
    tables["c"]["lab"] *= 88
    tables["d"].loc[[5, 6], "lab"] = 90
    model = farflung.fit(tables, **QUICK)
    assert (model.score(tables["d"], site="d")[[5, 6]] > 2).all()
    mended = farflung.score(model, {"c": patients(200)}, n=200).worst
    assert [row.reasons[0].column for row in mended] == ["lab"] * 200


def test_a_table_without_a_name_is_not_taken_for_the_first_site(hospitals):
    model = farflung.fit([hospitals["north"], hospitals["west"]], **QUICK)
    row = ordinary(temperature=[98.6])
    assert not farflung.score(model, row).worst
    assert farflung.score(model, {"site1": row}).worst


def test_a_reason_gives_the_value_that_the_rest_of_the_row_expects(model):
    (found,) = farflung.score(model, ordinary(height=[190], weight=[9.1])).worst
    (reason,) = found.reasons  # height is not blamed for disagreeing with a wrong weight
    assert (reason.column, reason.value, reason.basis) == ("weight", 9.1, "expected")
    assert reason.usual == pytest.approx(0.9 * 190 - 80, abs=3)


def test_two_swapped_cells_are_both_named(model):
    (found,) = farflung.score(model, ordinary(height=[73], weight=[170])).worst
    assert {each.column: each.usual for each in found.reasons} == pytest.approx(
        {"height": 170, "weight": 73}, abs=8
    )


def test_a_row_with_no_one_wrong_cell_is_set_beside_similar_rows(random):
    model = farflung.fit(random.normal(size=(3_000, 8)), **QUICK)
    (found,) = farflung.score(model, np.array([[2.6, 2.2, *[2] * 6]])).worst
    assert (found.reasons[0].column, found.reasons[0].basis) == ("c1", "similar")


def test_a_gap_takes_what_the_rest_of_its_row_expects(model):
    tall = ordinary(height=[186, 186, np.nan], weight=[73, np.nan, 87])
    assert (model.score(tall) > 1).tolist() == [True, False, False]


@pytest.mark.parametrize("width", [0.7, 1.5])
def test_a_lognormal_column_gets_its_share_of_the_alerts_and_no_more(random, width):
    def clinic(count):
        return vitals(random, count).assign(crp=random.lognormal(1, width, count).round(2))

    model, new = farflung.fit([clinic(1_500) for _ in range(3)], **QUICK), clinic(20_000)
    flagged = new.crp[model.score(new) > 1]
    assert np.mean(flagged > new.crp.quantile(0.98)) < 0.35
    assert model.score(ordinary(crp=[np.exp(1 + 7 * width)])) > 1


@pytest.mark.parametrize("related", [False, True])
def test_many_columns_and_few_rows_flag_the_alert_rate_of_fresh_rows(random, related):
    mixing = np.eye(250) + related * random.normal(0, 0.3, (250, 10)) @ random.normal(size=(10, 250))
    model = farflung.fit(random.normal(size=(1_500, 250)) @ mixing, **QUICK)
    assert 0.004 < np.mean(model.score(random.normal(size=(5_000, 250)) @ mixing) > 1) < 0.025
    assert model.alert_rate == pytest.approx(0.01, rel=0.1)


@pytest.mark.parametrize("answers", [2, 3, 5])
def test_few_distinct_values_give_ordinary_scores(random, answers):
    model = farflung.fit(random.integers(1, answers + 1, (3_000, 2)), **QUICK)
    scores = model.score([[2, 2], [np.nan, 2], [2.001, 2], [22, 2]])
    assert scores[:3].max() < 1 < scores[3] < 1_000


@pytest.mark.parametrize("odd", [9, 10, 12])
@pytest.mark.parametrize("rest", ["equal", "answers", "normal"])
def test_identical_odd_rows_are_flagged_with_a_sane_score(random, odd, rest):
    rows = {
        "equal": np.ones,
        "answers": lambda size: random.integers(1, 4, size),
        "normal": random.standard_normal,
    }
    rows = rows[rest]((1_000, 3)).astype(float)
    rows[:odd] = 9
    scores = farflung.fit(rows, **QUICK).score(rows)
    assert 1 < scores[0] < 1_000
    assert np.mean(scores[odd:] > 1) <= 0.005


MADE_UP = {
    "a few rows, copied": lambda r: (
        r.normal(size=(12, 5))[r.integers(12, size=600)] + r.normal(0, 0.02, (600, 5))
    ),
    "columns in lockstep": lambda r: r.normal(size=(600, 1)) + r.normal(0, 0.05, (600, 5)),
    "all near the mean": lambda r: r.normal(0, 0.2, (600, 5)),
}


@pytest.mark.parametrize("kind", MADE_UP)
def test_a_site_of_made_up_rows_has_the_least_quality_and_weight(random, kind):
    *honest, made_up = farflung.fit([*random.normal(size=(4, 600, 5)), MADE_UP[kind](random)], **QUICK).sites
    assert made_up.quality < min(each.quality for each in honest)
    assert made_up.weight < min(each.weight for each in honest)


def test_a_year_is_explained_by_the_year_that_was_fitted(random):
    model = farflung.fit(vitals(random, 500).assign(year=2015), keep="year", **QUICK)
    (found,) = farflung.score(model, ordinary(year=[2016])).worst
    assert [(each.column, each.value, each.usual) for each in found.reasons] == [("year", 2016, 2015)]


@pytest.mark.parametrize("seed", range(3))
def test_the_least_alike_site_is_named_whatever_the_seed(hospitals, random, seed):
    def said(sites):
        return farflung.fit(sites, seed=seed, **QUICK).least_alike

    assert said(hospitals) == "Site west is least like the others, most of all in temperature."
    alike = [vitals(random, count).assign(ward=random.choice(list("abc"), count)) for count in (40, 300, 900)]
    assert said(alike) == "No site is much unlike the others."
    assert said([*alike, alike[1].assign(ward="a")]).endswith(
        "site4 is least like the others, most of all in ward."
    )


def test_errors_in_the_training_rows_do_not_pass_for_a_long_tail(random):
    sites = random.normal(size=(3, 150, 2))
    sites[:, :3, 0] = [[10, 20, 30], [-11, -22, -33], [12, 24, 36]]
    scores = farflung.fit(list(sites), **QUICK).score(np.concatenate(sites)).reshape(3, -1)
    assert scores[:, :3].min() > scores[:, 3:].max()


@pytest.mark.parametrize("typos", [1, 9])
def test_a_mistyped_category_is_flagged_though_the_training_rows_have_it(random, typos):
    table = vitals(random, 3_000).assign(ward=random.choice(["medical", "surgery", "cardiac"], 3_000))
    table.loc[: typos - 1, "ward"] = "surgrey"
    worst = farflung.score(farflung.fit(table, **QUICK), table[:typos]).worst
    assert [row.reasons[0].column for row in worst] == ["ward"] * typos


def test_what_the_sites_are_sent_grows_in_step_with_their_number(random):
    def received(sites):
        model = farflung.fit(list(random.normal(size=(sites, 40, 3))), **QUICK)
        return sum(each.bytes_received for each in model.traffic.values())

    assert received(200) < 2.5 * received(100)


def test_a_table_of_categories_alone(random):
    ward = random.choice(["maternity", "urology"], 2_000)
    table = pd.DataFrame(
        {"ward": ward, "sex": np.where(ward == "urology", "m", "f"), "paid": random.choice(list("yn"), 2_000)}
    )
    new = pd.DataFrame({"ward": "maternity", "sex": ["f", None, "m"], "paid": "y"})
    (found,) = farflung.score(farflung.fit(table, **QUICK), new).worst
    assert (found.row, found.reasons[0].column in ("ward", "sex")) == (2, True)
