"""Each row is published once, whatever happens to the table, the settings, the files or the process."""

import itertools
import json
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import farflung
from anomaly_math.columns.hashes import hash_numbers, hash_texts
from farflung.admin.publishing import publishing, renew
from protocol import codec
from protocol.errors import SiteRefused
from protocol.messages.release import Release
from site_node.privacy.noise import rho_of
from tests.daemons import edit
from tests.privacy.sites import Site, flagging_above, visits

FIRST = visits(600)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "clinic", FIRST)


def test_the_release_is_the_same_after_edits_and_reordering(site, caplog):
    first = codec.encode(site.release())
    site.write(FIRST.assign(pulse=FIRST.pulse * 2, visit_id=FIRST.visit_id.str.upper())[::-1])
    assert codec.encode(site.release()) == first
    assert "rows differ from those that were published" in caplog.text
    assert [(purpose, each.rows) for purpose, each in site.spendings()] == [("publish", 600)]


def test_stored_keys_keep_their_meaning():
    """A change here would make every published row pass for a new one."""
    assert len({*hash_texts(["AB7", "ab7"]), *hash_texts(["007", "7", "7.0"])}) == 2
    assert len(set(hash_texts([*map(str, range(1, 100_000)), "ab", "ba", "70.05", ""]))) == 100_003
    assert hash_texts(["P-0041"]).tolist() == [0x27D9E6616B9A34BD]
    assert hash_numbers(np.array([[1.5, np.nan, -0.0]]), np.arange(3)).tolist() == [0x99BE7289F7B47C0A]


def test_new_rows_wait_for_a_batch_and_cost_the_others_nothing(site):
    site.release()
    site.write(FIRST, visits(59, 600))
    assert (site.batches(), site.describe().standing.waiting) == ([600], 59)
    site.write(visits(60, 600), FIRST)
    assert site.batches() == [600, 60]
    site.write(FIRST, visits(70, 600))
    with publishing(site.settings) as publisher:
        publisher.release(hurry=True)
    assert site.batches() == [600, 60, 10]
    assert [each.rho for _, each in site.spendings()] == pytest.approx([0.8 * rho_of(8)] * 3)


def test_commands_and_jobs_at_once_publish_once(site):
    def publish(_):
        with publishing(site.settings) as publisher:
            return codec.encode(publisher.release()[0])

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(publish, range(4)))) == 1
    assert len(site.spendings()) == 1


def test_a_batch_whose_rows_have_gone_is_dropped_and_they_are_never_published_again(site):
    first = codec.encode(site.release().batches[0])
    site.write(FIRST[:299], visits(100, 600))
    assert site.batches() == [100]
    assert "leaves out 299 of its 399 rows" in site.release().advice
    site.write(FIRST, visits(100, 600))
    assert site.batches() == [600, 100]
    assert codec.encode(site.release().batches[0]) == first


@pytest.mark.parametrize(
    "change", [{"id": "weight", "columns": ["pulse", "ward"]}, {"id": None}, {"person": "ward"}]
)
def test_no_change_of_settings_makes_old_rows_pass_for_new(site, change):
    site.release()
    edit(site.path, **change)
    assert "farflung site renew" in site.describe().standing.advice
    assert len(site.spendings()) == 1


def test_a_site_with_no_id_publishes_once_and_says_when_that_is_stale(tmp_path):
    site = Site(tmp_path, FIRST.drop(columns="visit_id"))
    assert "publishes only once" in site.plan.remarks[0]
    site.release()
    site.write(visits(900, 600).drop(columns="visit_id"))
    assert site.batches() == [600]
    assert "900 rows now" in " ".join(farflung.fit(site, detectors="kmeans").remarks())


def test_too_few_rows_are_not_published_and_the_schema_waits_for_more(tmp_path):
    site = Site(tmp_path, FIRST[:9])
    assert (site.batches(), site.spendings()) == ([], [])
    site.write(FIRST[:10])
    assert site.batches() == [10]
    assert [each.name for each in site.release().declared.numbers] == ["pulse", "weight"]


def test_a_person_is_published_once_with_one_rows_weight(tmp_path):
    frame = FIRST.assign(patient_id=np.arange(600) // 6)
    assert 'person = "patient_id"' in Site(tmp_path / "a", frame).plan.remarks[0]
    site = Site(tmp_path / "b", frame, person="patient_id")
    assert site.release().batches[0].profile.weight == pytest.approx(100)
    site.write(frame, visits(200, 600).assign(patient_id=np.arange(200)))
    assert site.batches() == [600, 100]
    site.write(frame, visits(500, 600).assign(patient_id=np.arange(500) % 200))
    assert "leaves out 400 of its 1,100 rows" in site.release().advice


def test_a_person_who_is_given_a_new_code_is_not_published_again(tmp_path):
    site = Site(tmp_path, FIRST.assign(patient_id=np.arange(600) // 6), person="patient_id")
    site.release()
    later = visits(200, 600).assign(patient_id=1000 + np.arange(200))
    site.write(FIRST.assign(patient_id=1000 + np.arange(600) // 6), later)
    assert site.batches() == [600, 100]


def test_an_id_that_repeats_does_not_stop_publishing(tmp_path):
    site = Site(tmp_path, FIRST.assign(visit_id="one clinic"))
    assert site.release().batches[0].profile.weight == 600


@pytest.mark.parametrize("harm", ["deleted", "cut", "older", "ledger too"])
def test_a_site_that_lost_its_state_publishes_nothing_until_it_is_renewed(site, harm):
    site.release()
    older = site.state.read_bytes()
    site.score(flagging_above(90))
    site.state.unlink()
    if harm == "ledger too":
        site.settings.ledger.unlink()
    elif harm != "deleted":
        site.state.write_bytes(older if harm == "older" else older[:-100])
    for ask in (site.release, site.describe):
        with pytest.raises(SiteRefused, match="site renew"):
            ask()
    scored = site.score(flagging_above(91))
    assert (scored.counted.rows, (site.settings.worklists / scored.worklist).exists()) == (0, True)
    renew(site.settings)
    assert site.batches() == [600]
    assert site.spendings()[-1][1].rho == pytest.approx(rho_of(8) * (0.8 if "ledger" in harm else 1.625))


def test_what_the_operator_withdraws_leaves_no_more(site):
    site.release()
    site.schema.write_text(site.schema.read_text().replace('"oncology",', ""))
    edit(site.path, columns=["pulse", "ward"])
    described = codec.encode(site.describe())
    assert b"surgery" in described and b"oncology" not in described and b"weight" not in described
    with pytest.raises(SiteRefused, match="no longer offers"):
        site.release()
    renew(site.settings)
    assert site.release().declared.categories[0].values == ("cardiology", "surgery")


@pytest.mark.slow
def test_the_operators_commands_share_one_release_with_the_daemon(site, command, tmp_path):
    preview = json.loads(command("site", "preview", site.folder, "--json").stdout)
    assert "example" in preview and not site.state.exists() and not site.settings.ledger.exists()
    assert "covers 600 rows" in command("site", "export", site.folder, "-o", "clinic.release").stdout
    served = farflung.fit(site, detectors="kmeans")
    exported = farflung.fit(tmp_path / "clinic.release", detectors="kmeans")
    assert exported.stored.space == served.stored.space
    assert exported.as_dict()["published"]["clinic"]["rows"] == 600
    site.write(FIRST.assign(weight=FIRST.weight * 1000))
    renewed = command("site", "renew", site.folder).stdout
    assert "`farflung fit` again" in renewed
    assert "scale 8192" in renewed and "has cost is epsilon 10.7" in renewed
    ledger = json.loads(command("site", "ledger", site.folder, "--json").stdout)
    assert ledger["spendings"][-1]["noise_for"] == "renew" and 10 < ledger["spent"] < 12


def _publish_until_killed(site, lines):
    """In a child process. Writes down each release that it would have sent."""
    watched = ("state.py", "ledger.py", "whole_files.py", "durable.py", "publisher.py")
    count = itertools.count()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.endswith(watched):
            return None
        if event == "line" and next(count) == lines:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    sys.settrace(trace)
    for rows in (60, 120):
        site.write(FIRST[:rows])
        (site.folder / "draft").write_bytes(codec.encode(site.release()))
        (site.folder / "draft").rename(site.folder / f"{rows}.sent")


@pytest.mark.parametrize("step", [97, pytest.param(5, marks=pytest.mark.slow)])
def test_no_row_is_published_twice_after_kill_9_at_any_line(tmp_path, step):
    Site(tmp_path / "warm", FIRST[:60]).release()
    Site(tmp_path / "new", FIRST[:60])
    outcomes = set()
    for lines in itertools.count(0, step):
        site = Site(shutil.copytree(tmp_path / "new", tmp_path / str(lines)))
        if not (child := os.fork()):
            try:
                _publish_until_killed(site, lines)
                os._exit(0)
            finally:
                os._exit(1)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        site.write(FIRST[:120])
        final, sent = site.release(), list(site.folder.glob("*.sent"))
        assert final.rows == 120 and code in (0, -signal.SIGKILL)
        for batch in (each for file in sent for each in codec.decode(file.read_bytes(), Release).batches):
            assert codec.encode(batch) in map(codec.encode, final.batches)
        outcomes.add(len(sent))
        if not code:
            break
    assert outcomes == {0, 1, 2}
