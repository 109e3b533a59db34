"""Noisy counts, and that nothing else in a reply follows from a cell once the site has published."""

import shutil

import numpy as np
import pandas as pd
import pytest

import farflung
from protocol import codec
from protocol.errors import FarflungError, JobLost, SiteRefused
from protocol.messages.columns import CategoryColumn, FeatureSpace
from protocol.messages.fit import CountRealScores, RealScoreCounts
from protocol.messages.release import SendRelease
from protocol.messages.score import Scored, ScoreRows
from site_node.privacy.noise import rho_of
from tests.daemons import edit
from tests.privacy.sites import Site, flagging_above, visits

FIRST = visits(600)
WILD = ["1e300", "-1e300", "inf", "1e999", "n.d.", "", "12 kg", "1,5", "5e-324", "=1+1", "2024-01-01", "<3"]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "clinic", FIRST)


def assert_near(count, truth):
    assert 0 < count.margin < 15 and abs(count.flagged - truth) <= 3.5 * count.margin


def test_a_question_is_answered_once_and_then_for_free_whatever_the_cells(site):
    first = site.score(flagging_above(70)).counted
    assert_near(first, (FIRST.pulse > 70).sum())
    spent = site.spendings()
    site.write(FIRST.assign(pulse=1)[::-1])
    again = site.score(flagging_above(70))
    assert (again.counted.flagged, first.date, bool(again.counted.date)) == (first.flagged, None, True)
    assert site.spendings() == spent
    assert pd.read_csv(site.settings.worklists / again.worklist).empty


def test_when_the_allowance_is_spent_counts_cover_the_newer_rows(site):
    assert [site.score(flagging_above(70 + step)).counted.rows for step in range(5)] == [600] * 4 + [0]
    site.write(FIRST, visits(200, 600).assign(pulse=200))
    scored = site.score(flagging_above(70))
    assert (scored.rows, scored.counted.rows, scored.arrived.rows) == (800, 200, 200)
    assert_near(scored.counted, 200)


def test_new_rows_get_a_count_of_their_own(site):
    assert site.score(flagging_above(70)).arrived is None
    site.write(FIRST, visits(100, 600).assign(pulse=200))
    scored = site.score(flagging_above(70))
    assert (scored.counted.rows, scored.arrived.rows) == (700, 100)
    assert_near(scored.counted, (FIRST.pulse > 70).sum() + 100)
    assert_near(scored.arrived, 100)


def test_fit_does_not_silence_score_and_both_stay_within_the_promise(site):
    model = farflung.fit(site, detectors="kmeans").stored
    with site.job() as job:
        job.ask_all(site.opening("fit"))
        questions = [CountRealScores(model=model, site="clinic", edges=np.array([1.0 + n])) for n in range(5)]
        assert [job.ask_all(each)["clinic"].rows for each in questions][-2:] == [0, 0]
    assert [site.score(flagging_above(70 + step)).counted.rows for step in range(5)] == [600] * 4 + [0]
    last = site.spendings()[-1][1]
    assert 0.999 * rho_of(8) < last.rho <= rho_of(8) and last.epsilon <= 8


def test_a_person_adds_one_to_a_count_and_has_one_allowance(tmp_path):
    frame = FIRST.assign(patient=np.arange(600) // 6)
    site = Site(tmp_path, frame, person="patient")
    counts = [site.score(flagging_above(1 + step)).counted for step in range(4)]
    assert_near(counts[0], 100)
    assert counts[0].persons
    site.write(frame, visits(100, 600).assign(patient=range(100)))
    assert site.score(flagging_above(1)).counted.rows == 0


def test_a_row_that_passes_to_another_person_gets_no_fresh_allowance(tmp_path):
    site = Site(tmp_path, FIRST.assign(patient=np.arange(600) // 6), person="patient")
    for step in range(3):
        site.score(flagging_above(70 + step))
    site.write(
        FIRST.assign(patient=1000 + np.arange(600) // 6), visits(60, 600).assign(patient=range(100, 160))
    )
    assert [site.score(flagging_above(80 + step)).counted.rows for step in range(2)] == [660, 60]


@pytest.mark.parametrize("change", ["epsilon", "columns", "schema"])
def test_a_job_that_is_held_open_ends_when_the_operator_tightens_the_terms(site, change):
    with site.job() as job:
        job.ask_all(site.opening("score"))
        if change == "schema":
            site.schema.write_text(site.schema.read_text().replace('"oncology",', ""))
        else:
            edit(site.path, **{change: {"epsilon": 1.0, "columns": ["pulse"]}[change]})
        for request in (SendRelease(), ScoreRows(model=flagging_above(70), site="clinic")):
            with pytest.raises(JobLost, match=f"{change} changed"):
                job.ask_all(request)
    assert not site.spendings()


def test_a_model_that_names_a_column_twice_cannot_find_its_largest_cell(site):
    """As a category and then a number, the column could be scored only if the tokens had emptied it."""
    model, category = flagging_above(1), CategoryColumn(name="Pulse", levels=(), shares=(), rare=1)
    space = FeatureSpace.model_construct(columns=(category, *model.space.columns))
    model = model.model_copy(update={"space": space, "points": np.zeros((2, 2))})
    request, errors = ScoreRows.model_construct(model=model, site="clinic", run=""), set()
    for tokens in (FIRST.pulse, FIRST.pulse[FIRST.pulse < FIRST.pulse.max()]):
        with pytest.raises(FarflungError) as error:
            site.ask(site.opening("score", missing=tuple(map(str, tokens))), request)
        errors.add(str(error.value))
    assert len(errors) == 1


def test_a_count_does_not_look_at_a_label_although_the_worklist_does(tmp_path):
    site = Site(tmp_path, FIRST.assign(account_id=5000))
    scored = site.score(flagging_above(4999, "account_id"))
    assert_near(scored.counted, 0)
    assert len(pd.read_csv(site.settings.worklists / scored.worklist)) == 600


def test_a_change_of_settings_gives_no_fresh_allowance(site):
    for step in range(3):
        site.score(flagging_above(70 + step))
    edit(site.path, id=None)
    assert [site.score(flagging_above(70 + step)).counted.rows for step in range(2)] == [600, 0]


def test_incoming_rows_are_scored_but_not_published_and_keep_their_allowance(tmp_path):
    incoming, today = tmp_path / "today.csv", visits(80, 600).assign(pulse=200)
    site = Site(tmp_path, FIRST, incoming=str(incoming))
    today.to_csv(incoming, index=False)
    for step in range(4):
        assert_near((scored := site.score(flagging_above(150 + step))).counted, 80)
    assert set(pd.read_csv(site.settings.worklists / scored.worklist).id) == set(today.visit_id)
    assert site.batches() == [600]
    for empty in ("", "visit_id,pulse,weight,ward\n"):
        incoming.write_text(empty)
        assert "no rows" in " ".join(farflung.score(farflung.Model(flagging_above(150)), site).remarks())
    site.write(FIRST, today)
    edit(site.path, incoming=None)
    assert site.score(flagging_above(150)).counted.rows == 600


def test_a_models_missing_tokens_apply_to_score_but_not_to_fit(site):
    site.write(FIRST.assign(pulse=999))
    assert_near(site.score(flagging_above(100)).counted, 600)
    assert_near(site.score(flagging_above(100), missing=("999",)).counted, 0)
    for options in ({"missing": ("999",)}, {"text": ("pulse",)}, {"number": ("ward",)}):
        with pytest.raises(SiteRefused, match=r"site\.toml"):
            site.describe(**options)


def _without_noisy_counts(reply):
    if isinstance(reply, RealScoreCounts):
        return reply.rows, reply.noise
    if isinstance(reply, Scored):
        return reply.model_dump(exclude={"worklist": True, "counted": {"flagged"}, "arrived": {"flagged"}})
    return codec.encode(reply)


def test_but_for_noisy_counts_every_reply_is_the_same_whatever_the_cells(site, tmp_path):
    site.release()
    other, random = Site(shutil.copytree(site.folder, tmp_path / "other")), np.random.default_rng(0)
    other.write(FIRST.assign(**{name: random.choice(WILD, 600) for name in ("pulse", "weight", "ward")}))
    site.sent.clear()
    model = farflung.fit(site)
    farflung.fit(other)
    # A coordinator may craft a model under which only some cells overflow.
    crafted = [
        flagging_above(1e-300, scale=1e-300),
        flagging_above(1e300, scale=1e300),
        flagging_above(1, "ward"),
    ]
    for each in (site, other):
        each.release()
        for stored in (model.stored, *crafted):
            each.score(stored)
    assert list(map(_without_noisy_counts, site.sent)) == list(map(_without_noisy_counts, other.sent))
