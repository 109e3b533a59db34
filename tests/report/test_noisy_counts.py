"""How the daemons' counts read: in the result, the terminal and the page."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import farflung
from coordinator.score import SiteCounts
from farflung.cli.score import print_scores
from protocol.messages.score import NoisyCount, Scored
from protocol.messages.standing import Standing

pytestmark = pytest.mark.xdist_group("report")


def site(rows, counted, arrived=None, standing=None, **missing):
    """Each count is (rows, flagged, margin), and may go on with (persons, date)."""
    counts = [
        each and NoisyCount(**dict(zip(NoisyCount.model_fields, each, strict=False)))
        for each in (counted, arrived)
    ]
    return SiteCounts.of(
        Scored(
            rows=rows,
            counted=counts[0],
            arrived=counts[1],
            missing=missing,
            worklist="w.csv",
            standing=standing,
        )
    )


@pytest.fixture
def scored(results):
    return lambda **counts: replace(results["score"], counts=counts, worst=[], one_owner=False)


def test_a_count_shows_its_margin_or_is_too_few_to_tell(scored, read, capsys):
    result = scored(a=site(100, (100, 52, 3), (40, 19, 3), pulse=0.123), b=site(900, (900, -2, 4)))
    assert result.caption() == (
        "Flagged 50 ± 5 of 1,000 rows at 2 sites. "
        "Flagged 19 ± 3 of the 40 rows that arrived since the last run. Each site keeps its own worklist."
    )
    a, b = result.as_dict()["sites"]
    assert (a["flagged"], a["margin"], a["arrived_flagged"], a["arrived_margin"]) == (52, 3, 19, 3)
    assert (b["flagged"], b["margin"], b["arrived_rows"]) == (0, 4, None)
    print_scores(result)
    printed, text = capsys.readouterr(), read(result)
    assert re.search(r"a +100 +52 ± 3 +40 +19 ± 3 +w.csv\nb +900 +too few to tell +w.csv", printed.out)
    assert "50 ± 5 of 1,000 rows flagged" in text
    assert re.search(r"a 100 52 ± 3 about 52% 40 19 ± 3 w.csv b 900 too few to tell \W \W \W w.csv", text)
    assert "Far more are flagged at a." in text
    for words in ("19 times in 20", "most in pulse at a (about 12%)"):
        assert words in printed.err
        assert words in text


def test_noise_at_many_quiet_sites_does_not_add_up_to_a_finding(scored, read):
    result = scored(**{f"s{at}": site(100, (100, 5 * (-1) ** at, 6)) for at in range(16)})
    assert (
        result.headline() == "Of 1,600 rows at 16 sites, those flagged are too few to tell: at most about 24."
    )
    assert result.headline() in read(result)


def test_rows_that_could_not_be_counted_are_no_all_clear(scored, read):
    result = scored(a=site(100, (0, 0, 0), (0, 0, 0)), b=site(900, (200, 30, 6)))
    assert (
        result.headline() == "Scored 1,000 rows at 2 sites. Flagged 30 ± 6 of the 200 that could be counted."
    )
    assert result.counts["a"].flagged is None
    assert "At a, b, the count leaves out rows" in read(result)
    assert re.search(r"a 100 0 not counted .* b 900 200 30 ± 6 about 15%", read(result))
    assert "Flagged" not in scored(a=site(100, (0, 0, 0))).caption()


def test_a_count_says_what_it_rests_on(scored, read, capsys):
    stale = Standing(epsilon=8, date="2026-01-31", rows=1200, advice="Run `farflung site renew`")
    result = scored(
        a=site(100, (100, 52, 3, True), standing=stale), b=site(90, (90, 9, 3, False, "2026-02-01"))
    )
    print_scores(result)
    printed, page, data = capsys.readouterr(), read(result), result.as_dict()
    for words in (
        "Site a: Run `farflung site renew`.",
        "At a, a person counts once",
        "before at b (2026-02-01)",
    ):
        assert words in printed.err
        assert words in page
    assert re.search(r"a +100 +52 ± 3 +1200 +2026-01-31", printed.out)
    assert "Flagged rows of 61 ± 5 persons, among 190 rows" in printed.out
    assert "1,200 rows on 2026-01-31" in page
    assert [(each["counts_persons"], each["repeated_from"]) for each in data["sites"]] == [
        (True, None),
        (False, "2026-02-01"),
    ]
    assert data["published"]["a"]["date"] == "2026-01-31"


def test_a_private_fit_says_which_figures_are_noisy():
    table = pd.DataFrame({"a": np.random.default_rng(0).normal(size=600)})
    table["b"] = table.a.mask(table.index % 2 == 0)
    model = farflung.fit(table, epsilon=8, alert_rate=0.005, detectors="kmeans")
    assert "It aims to flag 0.5% of them. The sites' noisy counts" in model.caption()
    assert "too few rows, or persons, to set this alert rate" in " ".join(model.remarks())
    assert farflung.fit(table, epsilon=8, alert_rate=0.1, detectors="kmeans").level_notes == []
    assert model.agreement.missing_cells().startswith("Missing cells (noise may make some up)")
