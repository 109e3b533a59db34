"""What the reports say, and the results that are awkward to draw."""

import re

import numpy as np
import pytest

import farflung
from tests.daemons import start_cluster
from tests.report.tables import SITES

pytestmark = [pytest.mark.xdist_group("report"), pytest.mark.filterwarnings("error::RuntimeWarning")]

ONE_OWNER = "One owner held all the rows"


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def test_the_worklist_holds_the_weights_worked_by_hand(read):
    text = read(farflung.top({"a": np.array([0.0, 1.0]), "b": np.array([3.0, 10.0])}, 2, 2, scale="none"))
    assert "The 2 most isolated rows Exact Out of 4 rows at 2 sites." in text
    assert re.search(r"1 b 1 16\.00 .*c1 10 overall 3\.5 2 b 0 5\.000 ", text)
    assert "nothing: the points lie on one line" in text


def test_embedded_results_say_that_one_owner_held_the_rows(read, results):
    for result in results.values():
        assert ONE_OWNER in read(result)


def test_a_sampled_alert_rate_is_not_shown_as_exact(read):
    model = farflung.fit(normal(2_000, 3))
    assert re.search(r"It flags about [\d.]{1,4}% of them", read(model))
    assert re.search(r"2,000 about [\d.]{1,4}% .* estimated from a sample", read(model))
    assert re.search(r"flags about [\d.]{1,4}% of its training", read(farflung.score(model, normal(100, 3))))


def test_a_search_cut_short_says_so_first(read):
    text = read(farflung.top(normal(2_000, 8), method="published", max_rounds=2))
    assert text.startswith("farflung top Not exact:")
    assert text.index("The search stopped after round") < text.index("Worklist") < text.index("Lower bound")
    assert "Exact" not in text


def test_daemons_show_what_left_and_who_was_left_out(read, tmp_path):
    files = [tmp_path / f"{name}.csv" for name in ("north", "south")]
    for file, rows in zip(files, normal(2, 200, 2), strict=True):
        np.savetxt(file, rows, delimiter=",")
    with start_cluster(tmp_path / "cluster", files) as cluster, cluster.connect(without=["south"]) as sites:
        top = farflung.top(sites, n=3, k=5)
        model = farflung.fit(sites, detectors="kmeans")
        scored = farflung.score(model, sites)
    for result, whole_rows, ids in ((top, top.rows_sent, 3), (model, 0, 0), (scored, 0, 0)):
        text = read(result)
        assert text.index("went on without site south") < text.index("Sites")
        assert f"Received north {whole_rows} {len(result.traffic['north'].exposed)} {ids} " in text
        assert ONE_OWNER not in text
    assert "This result is not exact." in read(top)
    assert scored.counts["north"].worklist in read(scored)


def test_a_site_too_small_to_fit_is_named(read):
    model = farflung.fit({"big": normal(200, 2), "tiny": normal(3, 2)}, detectors="kmeans", combine="vote")
    assert "Some sites are not in this model. Site tiny has too few rows" in read(model)
    assert "absent when the model was fitted" in read(farflung.score(model, normal(0, 2)))


def test_a_long_worklist_is_cut_and_says_so(read, results, tmp_path):
    assert "lists the worst 1,000 of 1,200 rows" in read(farflung.top(normal(1_500, 2), n=1_200, k=3))
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<tr data-site") == 1_000
    flagged = sum(each.flagged for each in results["score"].counts.values())
    assert f"lists the worst 12 of {flagged} rows" in read(results["score"])


def test_evaluate_leads_with_its_measures(read, results):
    result, text = results["evaluate"], read(results["evaluate"])
    assert f"has a ROC-AUC of {result['combined'].roc_auc:.3f}" in text
    for each in result.measures:
        assert f"{each.model} {each.roc_auc:.3f} {each.average_precision:.3f}" in text


def test_no_outliers(read):
    text = read(farflung.top(normal(100, 2), k=3, threshold=1e6))
    assert "No rows over weight 1000000 Exact" in text
    assert "Worklist" not in text


@pytest.mark.parametrize("factor", [0, 1e-300, 1e-30, 1e150, 1e295])
@pytest.mark.parametrize("width", [1, 3])
def test_any_magnitude_can_be_drawn(read, factor, width):
    assert "Map" in read(farflung.top(normal(300, width) * factor, k=3, scale="none", method="published"))


def test_one_wild_row_puts_the_map_on_a_log_scale(read):
    rows = normal(200, 2)
    model = farflung.fit(rows, detectors="kmeans")
    rows[0, 1] = 1e250
    assert "higher c2 (log scale)" in read(farflung.score(model, rows))


def test_a_loaded_model_claims_nothing_about_how_it_was_fitted(read, results, tmp_path):
    results["fit"].save(tmp_path / "model")
    text = read(farflung.load(tmp_path / "model"))
    assert all(site in text for site in SITES)
    assert "What left each site" not in text


def test_a_solving_set_and_its_scores(read):
    model = farflung.top(normal(200, 2), n=4, k=3, solving_set=True).model
    assert f"A solving set of {len(model.stored.points)} rows" in read(model)
    assert "4 of 200 rows flagged" in read(farflung.score(model, normal(200, 2)))


def test_mistakes_get_clear_errors(results, tmp_path):
    with pytest.raises(farflung.InputError, match="not ndarray"):
        farflung.write_report(tmp_path / "report.html", normal(3))
    with pytest.raises(farflung.InputError, match="Cannot write"):
        farflung.write_report(tmp_path / "no folder" / "report.html", results["fit"])
    assert list(tmp_path.iterdir()) == []
