import os
import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest

import farflung
from farflung.synthetic import zhou_table

RULES = ["neighbours", "vote"]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("combine", RULES)
@pytest.mark.parametrize("rate", [0.01, 0.05])
@pytest.mark.parametrize("shape", ["normal", "exponential"])
def test_it_flags_the_alert_rate_of_ordinary_rows(random, combine, rate, shape):
    sites, new = (getattr(random, shape)(size=size) for size in ((3, 4_000, 6), (20_000, 6)))
    model = farflung.fit(list(sites), combine=combine, alert_rate=rate)
    assert np.mean(model.score(new) > 1) == pytest.approx(rate, rel=0.3)
    assert model.alert_rate == pytest.approx(rate, rel=0.1)
    for summary in model.sites:
        assert summary.alert_rate == pytest.approx(np.mean(model.score(new, site=summary.site) > 1), rel=0.4)


def test_the_rate_holds_for_sampled_sites_of_unequal_size(random):
    sites = [random.normal(size=(150_000, 3)), random.standard_t(3, (12_000, 3))]
    model = farflung.fit(sites, alert_rate=0.05)
    assert np.mean(model.score(np.concatenate(sites)) > 1) == pytest.approx(0.05, rel=0.1)


def test_the_vote_keeps_the_papers_threshold(random):
    assert farflung.fit(list(random.normal(size=(2, 300, 3))), combine="vote").stored.level == 1


UNLIKE = {
    "shifted": lambda rows: rows + 8,
    "overlapping": lambda rows: rows + 1.5,
    "wider": lambda rows: 3 * rows + 12,
    "correlated": lambda rows: rows.cumsum(axis=1) + 10,
    "skewed": lambda rows: np.abs(rows) ** 1.5 + 5,
}


@pytest.mark.parametrize("change", UNLIKE.values(), ids=UNLIKE)
def test_a_small_unlike_site_draws_few_of_the_alerts_and_is_still_watched(random, change):
    def sites(rows):
        return [*random.normal(size=(4, rows * 19 // 80, 5)), change(random.normal(size=(rows // 20, 5)))]

    model, new = farflung.fit(sites(8_000), detectors="kmeans"), sites(40_000)
    for names in ([None] * 5, [each.site for each in model.sites]):
        alerts = [np.sum(model.score(rows, site=name) > 1) for rows, name in zip(new, names, strict=True)]
        assert alerts[-1] <= sum(alerts) / 4
        assert sum(alerts) == pytest.approx(400, rel=0.4)
        far = new[-1].mean(axis=0) + 12 * np.diag(new[-1].std(axis=0))
        assert (model.score(far, site=names[-1]) > 1).all()


def test_a_site_with_many_anomalies_does_not_excuse_them(random):
    sites = random.normal(size=(4, 1_000, 5))
    sites[0, :40] = random.normal(0, 8, (40, 5))
    assert np.mean(farflung.fit(list(sites)).score(sites[0, :40]) > 1) > 0.85


@pytest.mark.parametrize(
    ("quality", "diversity"),
    list(
        product(
            ["silhouette", "davies-bouldin", "calinski-harabasz", "dunn"],
            ["adjusted-rand", "jaccard", "fowlkes-mallows"],
        )
    ),
)
def test_every_pair_of_indexes_finds_the_papers_anomalies(quality, diversity):
    rows, anomalous = zhou_table(2_000, 40)
    model = farflung.fit(np.split(rows, 3), combine="vote", quality=quality, diversity=diversity)
    assert np.mean(model.score(rows)[anomalous] > 1) > 0.9
    assert np.mean(model.score(rows)[~anomalous] > 1) < 0.1
    qualities, diversities, weights = model.to_frame()[["quality", "diversity", "weight"]].to_numpy().T
    merits = {"silhouette": 1 + qualities, "davies-bouldin": 1 / (1 + qualities)}.get(quality, qualities)
    assert weights == pytest.approx((merits / merits.sum() + diversities / diversities.sum()) / 2)


@pytest.mark.parametrize(("quality", "best"), [("silhouette", max), ("davies-bouldin", min)])
def test_a_site_keeps_its_best_model(quality, best):
    rows = zhou_table(1_000, 20)[0]
    alone = [
        farflung.fit(rows, detectors=name, quality=quality).sites[0] for name in ("kmeans", "som", "dbscan")
    ]
    assert len({each.quality for each in alone}) == 3
    assert farflung.fit(rows, quality=quality).sites[0] == best(alone, key=lambda each: each.quality)


def test_the_normal_share_and_the_groups_can_be_set(random):
    model = farflung.fit(
        random.normal(size=(1_000, 3)), detectors="kmeans", normal_share=0.8, groups=5, clusters=2
    )
    counts = model.stored.members[0].model.counts
    assert (len(counts), counts.sum()) == (5, 640 - 10)  # of the four fifths that are not held out


def awkward_cases():
    random = np.random.default_rng(1)
    plain = random.normal(size=(200, 3))
    yield "one site", [plain], {}
    yield "one column", [plain[:, :1], plain[:, 1:2]], {}
    yield "sites of just min_group rows", [plain[:10], plain[10:20]], {}
    yield "sites too small to trim", [plain[:29], plain[30:60], plain[60:91]], {}
    yield "three distinct rows", [plain[np.arange(300) % 3]] * 2, {"clusters": 8}
    yield "identical rows", [np.full((100, 3), 0.1)] * 2, {}
    yield "constant columns", [plain * [1, 0, 0], plain * [1, 1, 0]], {}
    yield "only noise", [plain, plain + 1], {"detectors": "dbscan", "eps": 1e-9}
    yield "no core point", [plain], {"detectors": "dbscan", "min_points": 900}
    yield "one cluster", [plain, plain + 1], {"detectors": "dbscan", "eps": 1e3}
    yield "one group", [plain, plain + 1], {"groups": 1, "map_side": 1}
    yield "more groups than rows", [plain], {"groups": 1_000, "clusters": 1_000, "map_side": 8}
    yield "min_group 1", [plain[:2], plain[:3], plain], {"min_group": 1, "alert_rate": 0.05}
    yield "wide", [random.normal(size=(40, 300))] * 2, {}
    yield "gaps", [np.where(plain > 1, np.nan, plain), plain], {}
    yield "huge", [plain * 1e290, plain * 2e290], {}
    yield "offset, unscaled", [plain + 1e12, plain + 1e12], {"scale": "none"}
    yield "tiny, unscaled", [plain * 1e-60, plain * 1e-60], {"scale": "none"}


@pytest.mark.parametrize("combine", RULES)
@pytest.mark.parametrize(
    ("sites", "settings"), [pytest.param(*rest, id=name) for name, *rest in awkward_cases()]
)
@pytest.mark.filterwarnings("error")
def test_awkward_tables_give_finite_scores_that_tell_far_from_near(sites, settings, combine):
    model, rows = farflung.fit(sites, combine=combine, **settings), np.concatenate(sites)
    far = np.nanmax(rows, axis=0) + 30 * (np.nanmax(rows) - np.nanmin(rows) or 1)
    scores = model.score(np.vstack([rows, far, np.full_like(far, 1e300), np.full_like(far, -1e300)]))
    assert np.isfinite(scores).all()
    assert np.median(scores[:-3]) < 1 < scores[-3:].min()
    assert sum(site.weight for site in model.sites) == pytest.approx(1)


def test_a_dbscan_with_only_noise_is_not_chosen(random):
    assert farflung.fit(random.normal(size=(300, 3)), eps=1e-9).sites[0].detector != "dbscan"


def test_small_and_empty_sites_take_no_part(random):
    rows = random.normal(size=(300, 3))
    model = farflung.fit({"big": rows, "small": rows[:9] + 50, "empty": rows[:0]})
    assert np.array_equal(model.score(rows), farflung.fit(rows).score(rows))
    assert [record["rows"] for record in model.records()] == [300, "few", 0]
    assert model.notes == [
        "Site small has too few rows, and took no part.",
        "Site empty has no rows, and took no part.",
    ]
    with pytest.raises(farflung.InputError, match="too few rows"):
        farflung.fit([rows[:9], rows[:9]])


@pytest.mark.parametrize("combine", RULES)
def test_scores_repeat_for_a_seed_and_do_not_depend_on_the_batch(random, combine):
    sites, rows = list(random.normal(size=(3, 500, 7))), random.standard_t(2, (30_000, 7))
    model = farflung.fit(sites, seed=3, combine=combine)
    scores = model.score(rows)
    assert np.array_equal(farflung.fit(sites, seed=3, combine=combine).score(rows), scores)
    assert not np.array_equal(farflung.fit(sites, seed=4, combine=combine).score(rows), scores)
    assert np.array_equal(model.score(rows[::-1])[::-1], scores)
    for count in (0, 1, 2, 129):
        assert np.array_equal(model.score(rows[77 : 77 + count]), scores[77 : 77 + count])


@pytest.mark.slow
def test_the_model_does_not_depend_on_the_number_of_threads(tmp_path):
    script = """import sys, numpy, farflung
farflung.fit(list(numpy.random.default_rng(0).normal(size=(2, 6000, 60)))).save(sys.argv[1])"""
    for threads in "14":
        limits = dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], threads)
        subprocess.run(
            [sys.executable, "-c", script, tmp_path / threads], env=os.environ | limits, check=True
        )
    assert (tmp_path / "1").read_bytes() == (tmp_path / "4").read_bytes()


def test_shuffling_a_sites_columns_changes_nothing(random):
    north, south = (pd.DataFrame(random.normal(size=(300, 3)), columns=["a", "b", "c"]) for _ in range(2))
    north["kind"], south["kind"] = random.choice(["x", "y"], (2, 300))
    shuffled = south[["kind", "c", "a", "b"]]
    assert np.array_equal(
        farflung.fit([north, shuffled]).score(shuffled), farflung.fit([north, south]).score(south)
    )


@pytest.mark.parametrize(
    "setting",
    [
        {"alert_rate": 0},
        {"alert_rate": float("nan")},
        {"combine": "mean"},
        {"detectors": ["kmeans", "forest"]},
        {"groups": 10**9},
        {"seed": -1},
        {"colour": "red"},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(farflung.InputError, match=next(iter(setting))):
        farflung.fit(np.zeros((50, 2)), **setting)


@pytest.mark.parametrize("factor", [1e200, 1e-200])
def test_numbers_whose_squares_leave_the_range_need_scaling(random, factor):
    with pytest.raises(farflung.InputError, match="--scale standard"):
        farflung.fit(random.normal(size=(50, 2)) * factor, scale="none")
