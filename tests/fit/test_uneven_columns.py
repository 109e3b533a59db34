"""Flags, sparse counts, heavy tails and minorities must not hide gross errors or upset the alert rate."""

import numpy as np
import pandas as pd
import pytest

import farflung
from site_node.scoring.neighbours import centroids_of


def flags(random, count, *shares):
    return random.random((count, len(shares))) < shares


# Each gives more columns, to stand beside three normal ones.
KINDS = {
    "a 4% flag": lambda r, n: flags(r, n, 0.04),
    "a 2% flag": lambda r, n: flags(r, n, 0.02),
    "a 1% flag": lambda r, n: flags(r, n, 0.01),
    "many flags": lambda r, n: flags(r, n, 0.005, 0.01, 0.01, 0.02, 0.02, 0.03, 0.04, 0.05, 0.08, 0.15),
    "common flags": lambda r, n: flags(r, n, 0.04, 0.26, 0.3, 0.35, 0.5),
    "sparse counts": lambda r, n: flags(r, n, 0.03, 0.06, 0.1) * (1 + r.poisson(2, (n, 3))),
    "sparse amounts": lambda r, n: flags(r, n, 0.03, 0.06) * r.lognormal(5, 1, (n, 2)),
    "log-normal tails": lambda r, n: r.lognormal(0, 1.5, (n, 3)),
    "many tails": lambda r, n: r.lognormal(0, 1.5, (n, 10)),
    "amounts too sparse for a site to tell": lambda r, n: (
        flags(r, n, *[0.008] * 5) * r.lognormal(5, 1, (n, 5))
    ),
    "three minorities": lambda r, n: r.normal(size=(n, 3)) + 30 * flags(r, n, 0.02, 0.02, 0.02),
    "six minorities too small for a group": lambda r, n: (
        r.normal(size=(n, 6)) + 30 * flags(r, n, *[0.005] * 6)
    ),
    "power-law tails": lambda r, n: r.standard_t(2, (n, 3)),
    "a minority in one column": lambda r, n: r.normal(size=(n, 1)) + 40 * flags(r, n, 0.03),
    "a minority in several": lambda r, n: r.normal(size=(n, 3)) + 10 * flags(r, n, 0.05),
}


@pytest.mark.parametrize(
    ("count", "sites"), [(2_000, 1), (2_000, 4), pytest.param(20_000, 4, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("kind", KINDS)
def test_gross_errors_and_about_the_alert_rate_are_flagged(kind, count, sites):
    random = np.random.default_rng(0)
    rows, new = (np.c_[random.normal(size=(n, 3)), KINDS[kind](random, n)] for n in (count, 10_000))
    model = farflung.fit(np.split(rows, sites), detectors="kmeans")
    wrong = rows[:300].copy()
    wrong[np.arange(300), np.arange(300) % 3] = random.choice([-14, 14], 300)
    assert (model.score(wrong) > 1).all()
    least, most = (0.005, 0.025) if count < 10_000 else (0.007, 0.013)  # 16 rows set the level, or 160
    assert least <= np.mean(model.score(new) > 1) <= most
    assert model.alert_rate == pytest.approx(0.01, rel=0.1)


def test_a_flag_that_only_one_site_has_enough_of():
    random = np.random.default_rng(0)
    sites = [np.c_[random.normal(size=(250, 3)), flags(random, 250, share)] for share in [0.1] + [0.015] * 15]
    assert farflung.fit(sites).score([[8, 0, 0, 0]]) > 1


RARE = {
    "words": lambda r, n: np.where(r.random(n) < 0.005, "yes", "no"),
    "flags": lambda r, n: r.random(n) < 0.005,
    "amounts": lambda r, n: (r.random(n) < 0.005) * r.lognormal(5, 1, n),
}


def clinic(random, count, **more):
    vitals = {"bp": random.normal(120, 10, count), "temp": random.normal(36.8, 0.3, count)}
    return pd.DataFrame(vitals | {name: make(random, count) for name, make in more.items()})


def wards(random, count):
    return random.choice(["medical", "surgical", "cardiac"], count)


@pytest.mark.parametrize(("count", "sites"), [(1_000, 3), (500, 6)])
@pytest.mark.parametrize("kind", RARE)
def test_values_too_rare_for_a_site_to_summarise_do_not_hide_errors_in_other_columns(kind, count, sites):
    random = np.random.default_rng(0)
    tables = [clinic(random, count, **dict.fromkeys("abcde", RARE[kind])) for _ in range(sites)]
    model, rows = farflung.fit(tables), pd.concat(tables, ignore_index=True)
    assert (model.score(rows[:200].assign(bp=190)) > 1).all()
    assert 0.005 <= np.mean(model.score(rows) > 1) <= 0.02


def test_one_sites_rare_amounts_do_not_hide_an_unseen_category():
    random = np.random.default_rng(0)
    tables = [clinic(random, 1_000, ward=wards, **dict.fromkeys("abcde", RARE["amounts"])) for _ in range(5)]
    for table in tables[1:]:
        table[list("abcde")] = 0.0
    assert (farflung.fit(tables).score(tables[1][:200].assign(ward="cardaic")) > 1).all()


@pytest.mark.parametrize("combine", ["neighbours", "vote"])
@pytest.mark.parametrize("blank", [0, 0.01, 0.4])
def test_a_missing_category_neither_flags_a_row_nor_excuses_it(blank, combine):
    random = np.random.default_rng(0)
    rows = clinic(random, 6_000, ward=wards)
    rows.loc[random.random(6_000) < blank, "ward"] = None
    model, blanked = farflung.fit([rows[:3_000], rows[3_000:]], combine=combine), rows.assign(ward=None)
    assert np.mean(model.score(blanked) > 1) <= 1.5 * np.mean(model.score(rows) > 1)
    worst = farflung.score(model, blanked[:50].assign(bp=190), n=50).worst
    assert [row.reasons[0].column for row in worst] == ["bp"] * 50


def test_a_wrong_height_outscores_every_row_with_an_uncommon_flag():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal([170, 75, 50], [10, 12, 15], (5_000, 3)), columns=["cm", "kg", "age"])
    table["died"] = random.random(5_000) < 0.01
    table.loc[7, "cm"] = 26
    scores = farflung.fit([table[:2_500], table[2_500:]]).score(table)
    assert scores.argmax() == 7
    assert table.died[scores > 1].mean() < 0.5


def test_a_gross_error_is_the_reason_beside_long_tails():
    random = np.random.default_rng(0)
    model = farflung.fit(np.c_[random.normal(size=5_000), KINDS["many tails"](random, 5_000)])
    (found,) = farflung.score(model, np.array([[-11, 60, *[1] * 9]])).worst
    assert found.reasons[0].column == "c1"


def test_one_sites_wild_rows_do_not_hide_a_broken_correlation():
    random = np.random.default_rng(0)
    sites = random.exponential(size=(4, 3_000, 6))
    sites[..., 5] = sites[..., 4] + random.normal(0, 0.1, (4, 3_000))
    sites[0, :40, 0] = random.uniform(30, 300, 40)
    assert farflung.fit(list(sites)).score([[1, 1, 1, 1, 3.5, 0]]) > 1  # it only breaks the correlation


def with_minority(share):
    random = np.random.default_rng(0)
    minority = flags(random, 12_000, share)[:, 0]
    return random.normal(size=(12_000, 4)) + np.outer(minority, [0, 20, 20, 20]), minority


def test_a_minority_ranks_high_but_hides_no_errors():
    rows, minority = with_minority(0.04)
    model = farflung.fit(np.split(rows, 3))
    scores = model.score(rows)
    assert np.mean(scores[minority] > 1) < 0.3
    assert scores[minority].min() > np.quantile(scores[~minority], 0.99)
    assert model.score([[8, 0, 0, 0]]) > 1
    (found,) = farflung.score(model, np.array([[6, 20, 20, 20]])).worst
    assert found.reasons[0].column == "c1"


@pytest.mark.parametrize(("share", "rate"), [(0.005, 0.01), (0.03, 0.05)])
def test_a_clump_that_the_alert_rate_has_room_for_is_flagged(share, rate):
    rows, clump = with_minority(share)
    assert (farflung.fit(np.split(rows, 3), alert_rate=rate).score(rows[clump]) > 1).all()


def test_minorities_keep_within_the_groups_asked_for():
    model = farflung.fit(with_minority(0.03)[0], groups=8).stored
    centroids = centroids_of(model, model.members[0])
    assert len(centroids) <= 8
    assert centroids[:, 1].max() > 4
