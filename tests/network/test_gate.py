"""The policy gate, the ledger and the table on offer, driven as the daemon drives them but with no socket."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from farflung.admin.setup import SiteTerms, plan_site
from protocol.envelope import Envelope
from protocol.errors import InputError, SiteRefused
from protocol.keys import CoordinatorCard, KeyPair
from protocol.messages.base import FEW, Disclosure
from protocol.messages.columns import Adopt, Describe, FeatureSpace, NumberColumn, TableOptions
from protocol.messages.fit import BuildModel, LocalSettings
from protocol.messages.model import SolvingSet
from protocol.messages.score import ScoreRows
from protocol.messages.top import Definition, Explain, Fetch, NextRows, Offer, Shortlist, StartSearch
from site_node.daemon.session import REQUESTS, Session
from site_node.daemon.source import Source
from site_node.jobs.top import Search
from site_node.privacy.gate import Account, Gate
from site_node.privacy.ledger import DiskLedger, read_entries
from site_node.settings import LiveSettings
from tests.daemons import edit
from tests.network.peers import opened
from tests.network.tables import COLUMNS, make_parts, write_table

ANALYST = CoordinatorCard(name="analyst", key="a" * 64)
DEFINITION = Definition(k=3, weight="sum")
ROWS = make_parts(["clinic"], rows=40)["clinic"]


class Site:
    def __init__(self, folder, rows=ROWS, **policy):
        self.data = write_table(folder / "clinic.csv", rows)
        self.path = plan_site(
            folder, self.data, SiteTerms(**policy), [ANALYST], address="127.0.0.1:1"
        ).write()
        self.ledger = folder / "ledger.jsonl"
        self.gate = None
        self.restart()

    def restart(self):
        if self.gate:
            self.gate.ledger.close()
        secret = KeyPair.read(self.path.with_name("site.key")).secret
        self.gate, self.source = Gate(LiveSettings(self.path), DiskLedger(self.ledger), secret), Source()

    def job(self):
        session = Session(self.gate, self.source, ANALYST.key, os.urandom(16))

        def ask(request):
            return opened(session.respond(Envelope().holding(request)), request)

        # The coordinator is not told which row an offer stands for.
        ask.offered = lambda: session._opened[1]._job.state(Search).offered.tolist()
        return ask

    def describe(self, purpose="fit", **options):
        return self.job()(Describe(job=purpose, site=0, options=TableOptions(**options)))

    def adopted(self, purpose="top", columns=COLUMNS, **options):
        ask = self.job()
        ask(Describe(job=purpose, site=0, options=TableOptions(**options)))
        numbers = [NumberColumn(name=name, mean=0, deviation=1, centre=0, scale=1) for name in columns]
        ask(Adopt(space=FeatureSpace(columns=numbers)))
        return ask

    def fetch(self, *rows, ask=None):
        ask = ask or self.adopted()
        ask(StartSearch(definition=DEFINITION, own_rows=True, seed=0))
        offers = ask(Offer(candidates=None, lower_bound=-1, lower_key=-1, count=1000))
        tickets = [ask.offered().index(row) for row in rows] if hasattr(offers, "keys") else rows
        return ask(Fetch(keys=np.array(tickets)))


def sent(reply):
    return reply.candidates.keys.tolist()


def test_by_default_a_site_sends_summaries_and_refuses_top(tmp_path):
    site = Site(tmp_path)
    assert site.describe("fit").rows == 40
    refusal = site.describe("top")
    assert refusal.cause == "refused"
    assert "allow_rows" in refusal.text
    assert [entry.purpose for entry in read_entries(site.ledger)] == ["publish", "fit"]


def test_a_job_cannot_borrow_the_requests_of_another(tmp_path):
    site = Site(tmp_path, allow_rows=5)
    assert site.fetch(0, ask=site.adopted("fit")).cause == "protocol"
    untamed = site.adopted("score")
    assert untamed(BuildModel(settings=LocalSettings(), width=3)).cause == "protocol"
    assert untamed(Describe(job="top", site=0, options=TableOptions())).cause == "protocol"


def test_every_request_of_top_needs_consent():
    kinds = [kind for kind in REQUESTS.values() if kind.__module__ == Fetch.__module__]
    assert len(kinds) >= 7
    assert all(kind.model_construct().needs_consent() for kind in kinds)


@pytest.mark.parametrize(("rows", "refused"), [(0, False), (1, True), (9, True), (10, False)])
def test_a_site_with_too_few_rows_refuses_top(tmp_path, rows, refused):
    reply = Site(tmp_path, ROWS[:rows], allow_rows=100).describe("top")
    assert getattr(reply, "cause", None) == ("refused" if refused else None)


def test_the_gate_holds_back_what_a_faulty_half_would_send(tmp_path):
    site = Site(tmp_path)
    account = Account(ANALYST.key, "job", "fit", site.source.snapshot(site.gate.settings()).table)
    request = Describe(job="fit", site=0, options=TableOptions())
    site.gate.release(request, Disclosure(counts=(0, FEW, 10)), 1, account)
    for leak in [
        {"counts": (40, 9)},
        {"counts": (-2,)},
        {"rows": (0,)},
        {"exposed": (0,)},
        {"distances": 1},
        {"identified": (0,)},
    ]:
        with pytest.raises(SiteRefused):
            site.gate.release(request, Disclosure(**leak), 1, account)
    assert len(list(read_entries(site.ledger))) == 1


def test_the_cap_counts_distinct_rows_over_jobs_and_restarts(tmp_path):
    site = Site(tmp_path, allow_rows=3)
    assert sent(site.fetch(0, 1)) == [0, 1]
    assert "cap is reached" in site.fetch(2, 3).text
    site.restart()
    assert sent(site.fetch(1, 2)) == [1, 2]
    assert sent(site.fetch(0, 1, 2)) == [0, 1, 2]
    assert site.fetch(3).cause == "refused"
    assert [entry.rows for entry in read_entries(site.ledger) if entry.rows] == [(0, 1), (1, 2), (0, 1, 2)]


@pytest.mark.parametrize("usual", [0.0, 7.5, np.nan], ids=["zero", "constant", "empty"])
def test_rows_that_an_exact_mean_gives_away_count_against_the_cap(tmp_path, usual):
    rows = ROWS.copy()
    rows[:, 2] = usual
    rows[[3, 17], 2] = 41.5, 12.25
    site = Site(tmp_path, rows, allow_rows=1)
    refusal = site.describe("top")
    assert (refusal.cause, "would give away" in refusal.text) == ("refused", True)
    assert site.describe("top", ignore=("pulse",)).rows == site.describe("fit").rows == 40
    assert not site.gate.ledger.rows_sent
    edit(site.path, allow_rows=2)
    assert site.describe("top").rows == 40
    assert list(read_entries(site.ledger))[-1].exposed == (3, 17)
    site.restart()
    assert sent(site.fetch(17)) == [17]
    assert "cap is reached" in site.fetch(4).text


def test_blanking_the_other_cells_does_not_get_one_past_the_cap(tmp_path):
    rows = ROWS.copy()
    rows[:, 2] = [0] * 19 + [1] * 19 + [55, 66]
    site = Site(tmp_path, rows, allow_rows=1)
    assert site.describe("top").rows == 40
    for tokens in [("0", "1"), ("55",), ("no such cell",)]:  # a refusal tells nothing of the cells
        assert "too little room" in site.describe("top", missing=tokens).text
    edit(site.path, allow_rows=20)
    assert "too little room" in site.describe("top", missing=("0", "1", "2")).text
    assert site.describe("top", missing=("0", "1")).exposed_places == (38, 39)


def test_a_row_is_known_by_its_content_wherever_it_moves(tmp_path):
    site = Site(tmp_path, allow_rows=1)
    site.fetch(0)
    header, *lines = [line.split(",") for line in site.data.read_text().splitlines()]
    site.data.write_text("\n".join(",".join(line[::-1]) for line in [header, *lines[::-1]]))
    assert site.fetch(0).cause == "refused"
    assert site.fetch(39).candidates.points.tolist() == [ROWS[0].tolist()]


def test_ignoring_columns_does_not_make_rows_count_as_one(tmp_path):
    site = Site(tmp_path, np.c_[np.ones(40), ROWS[:, 1:]], allow_rows=1)
    ask = site.adopted(columns=COLUMNS[:1], ignore=(*COLUMNS[1:], "patient_id"))
    assert site.fetch(0, 1, ask=ask).cause == "refused"


def test_hashes_are_keyed(tmp_path):
    hashes = []
    for name in "ab":
        (tmp_path / name).mkdir()
        site = Site(tmp_path / name, allow_rows=1)
        site.fetch(0)
        hashes += site.gate.ledger.rows_sent
    assert len(set(hashes)) == 2


def test_jobs_at_once_share_one_cap(tmp_path):
    site = Site(tmp_path, allow_rows=10)
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(site.fetch, range(40)))
    assert sum(hasattr(reply, "candidates") for reply in replies) == 10


def test_withdrawn_consent_holds_in_mid_job(tmp_path):
    site = Site(tmp_path, allow_rows=5)
    ask = site.adopted()
    edit(site.path, allow_rows=0)
    assert site.fetch(0, ask=ask).cause == "refused"


def test_ids_leave_only_for_rows_sent_in_the_same_job(tmp_path):
    site = Site(tmp_path, allow_rows=1)
    ask = site.adopted()
    site.fetch(4, ask=ask)
    assert site.fetch(5, ask=ask).cause == "refused"
    assert ask(Explain(definition=DEFINITION, rows=(4,))).rows[0].id == "clinic-patient-4"
    assert ask(Explain(definition=DEFINITION, rows=(5,))).cause == "protocol"
    assert site.adopted()(Explain(definition=DEFINITION, rows=(4,))).cause == "protocol"


def test_every_row_is_sent_only_under_a_cap_that_covers_them_all(tmp_path):
    site = Site(tmp_path, allow_rows=39)
    ask = site.adopted()
    assert ask(Shortlist(definition=DEFINITION)).cause == "refused"
    assert ask(NextRows(count=1)).cause == "protocol"
    edit(site.path, allow_rows=40)
    site.fetch(0, 1)
    ask(Shortlist(definition=DEFINITION))
    assert sorted(sent(ask(NextRows(count=100)))) == list(range(40))


def test_only_pinned_columns_are_on_offer(tmp_path):
    site = Site(tmp_path, allow_rows=5)
    edit(site.path, columns=["PULSE", "systolic"], id=None)
    description = site.describe(ignore=("Systolic", "diastolic"))
    assert [column.name for column in description.columns] == ["pulse"]
    assert (description.ignored, description.id) == (("systolic",), None)
    assert site.fetch(0, ask=site.adopted()).cause in ("input", "protocol")
    edit(site.path, columns=["pulse", "weight"])
    assert site.describe().cause == "input"


@pytest.mark.parametrize(
    "options",
    [{"id": "pulse"}, {"sheet": "payroll"}, {"header": False}, {"decimal": ","}, {"missing": ("7",)}],
)
def test_a_coordinator_cannot_change_how_the_table_is_read(tmp_path, options):
    refusal = Site(tmp_path).describe(**options)
    assert refusal.cause == "refused"
    assert "site.toml" in refusal.text


def test_missing_tokens_come_from_the_site_or_from_a_job_that_it_trusts_with_rows(tmp_path):
    rows = ROWS.copy()
    rows[:12, 0] = -200
    site = Site(tmp_path, rows, allow_rows=10)
    assert site.describe("top").columns[0].missing == 0
    assert site.describe("top", missing=("-200.0",), id="Patient_ID").columns[0].missing == 12
    edit(site.path, missing=["-200.0"])
    assert site.describe("top").columns[0].missing == 12
    assert site.describe("fit", missing=("-200.0",)).rows == 40


def test_an_error_quotes_no_cell_and_no_path_but_the_log_has_them(tmp_path, caplog):
    site = Site(tmp_path)
    site.data.write_text(site.data.read_text() + "Ada,1,2,3,Lovelace,4\n")
    failure = site.describe()
    assert failure.cause == "input"
    assert not [word for word in ("Ada", "Lovelace", str(tmp_path)) if word in failure.text]
    assert str(site.data) in caplog.text


def test_an_unforeseen_error_crosses_with_no_detail(tmp_path, caplog):
    site = Site(tmp_path)
    (tmp_path / "private").write_text("a file, where a folder should be")
    edit(site.path, worklists="private")
    ask = site.job()
    ask(Describe(job="score", site=0, options=TableOptions()))
    space = FeatureSpace(columns=[NumberColumn(name="pulse", mean=0, deviation=1, centre=0, scale=1)])
    model = SolvingSet(
        space=space, definition=DEFINITION, points=ROWS[:3, :1].copy(), weights=np.ones(3), level=1
    )
    failure = ask(ScoreRows(model=model, site="clinic"))
    assert (failure.cause, "private" in failure.text) == ("failed", False)
    assert "private" in caplog.text


def test_a_write_cut_short_is_forgotten_and_a_damaged_ledger_stops_the_site(tmp_path):
    site = Site(tmp_path, allow_rows=2)
    site.fetch(0)
    whole = site.ledger.read_bytes()
    site.fetch(1)
    site.ledger.write_bytes(site.ledger.read_bytes()[:-5])
    site.restart()
    assert sent(site.fetch(2)) == [2]
    assert site.ledger.read_bytes().startswith(whole)
    assert [entry.rows for entry in read_entries(site.ledger) if entry.rows] == [(0,), (2,)]
    site.ledger.write_bytes(whole.replace(b'"rows"', b"rows"))
    with pytest.raises(InputError, match=r"line \d+ is damaged"):
        site.restart()
    site.ledger.write_bytes(whole.replace(b'"version":1', b'"version":2'))
    with pytest.raises(InputError, match="this version"):
        list(read_entries(site.ledger))


def test_nothing_leaves_that_the_ledger_cannot_record(tmp_path):
    site = Site(tmp_path, allow_rows=2)
    ask = site.adopted()
    site.ledger.unlink()
    assert site.describe().cause == "failed"
    assert not hasattr(site.fetch(0, ask=ask), "candidates")


def test_two_daemons_cannot_share_a_ledger(tmp_path):
    site = Site(tmp_path)
    with pytest.raises(InputError, match="already running"):
        DiskLedger(site.ledger)


def test_a_misspelt_ignore_offers_nothing(tmp_path, caplog):
    with pytest.raises(InputError, match="no column 'pluse' for --ignore"):
        Site(tmp_path, options=TableOptions(ignore=("pluse",)))
    assert not (tmp_path / "site.toml").exists()
    site = Site(tmp_path)
    edit(site.path, ignore=["pluse"])
    assert site.describe().cause == "input" and "no column pluse, which `ignore`" in caplog.text


@pytest.mark.parametrize(("column", "setting"), [("Pulse", "columns"), ("patient_id", "id")])
def test_a_column_cannot_be_both_ignored_and_offered(tmp_path, caplog, column, setting):
    site = Site(tmp_path)
    edit(site.path, ignore=[column])
    assert site.describe().cause == "refused" and f"both `ignore` and `{setting}`" in caplog.text
