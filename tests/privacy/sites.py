"""A site's folder, driven as its daemon drives it but with no socket."""

import os
from contextlib import closing, contextmanager

import numpy as np
import pandas as pd

from coordinator.network.replies import read_reply
from coordinator.sites import Job, Sites
from farflung.admin.setup import SiteTerms, plan_site
from protocol.envelope import Envelope
from protocol.keys import CoordinatorCard
from protocol.messages.columns import Describe, FeatureSpace, NumberColumn, TableOptions
from protocol.messages.model import SolvingSet
from protocol.messages.release import SendRelease
from protocol.messages.score import ScoreRows
from protocol.messages.top import Definition
from site_node.daemon.session import Session
from site_node.daemon.source import Source
from site_node.privacy.gate import Gate
from site_node.privacy.ledger import DiskLedger, read_entries
from site_node.settings import LiveSettings, read_site

ANALYST = CoordinatorCard(name="analyst", key="a" * 64)


def visits(rows, first=0):
    random = np.random.default_rng(first)
    return pd.DataFrame(
        {
            "visit_id": [f"v{row}" for row in range(first, first + rows)],
            "pulse": random.normal(70, 8, rows).round(1),
            "weight": random.normal(80, 12, rows).round(1),
            "ward": random.choice(["cardiology", "oncology", "surgery"], rows),
        }
    )


def flagging_above(limit, column="pulse", scale=1.0):
    """A model of one column. Among positive cells, it flags those above the limit."""
    space = FeatureSpace(columns=[NumberColumn(name=column, mean=0, deviation=1, centre=0, scale=scale)])
    definition = Definition(k=1, weight="sum")
    return SolvingSet(
        space=space, definition=definition, points=np.zeros((2, 1)), weights=np.zeros(2), level=limit
    )


class Site(Sites):
    """Each job meets a daemon that has just started. `sent` holds every reply."""

    def __init__(self, folder, frame=None, **terms):
        self.names, self.folder, self.sent = ["clinic"], folder, []
        self.path, self.data = folder / "site.toml", folder / "clinic.csv"
        self.schema, self.state = folder / "schema.toml", folder / "ledger.state"
        if frame is not None:
            folder.mkdir(exist_ok=True)
            self.write(frame)
            self.plan = plan_site(folder, self.data, SiteTerms(**terms), [ANALYST], address="127.0.0.1:1")
            self.plan.write()

    @property
    def settings(self):
        return read_site(self.path)

    def write(self, *frames):
        pd.concat(frames).to_csv(self.data, index=False)

    @contextmanager
    def job(self):
        settings = LiveSettings(self.path)
        with closing(DiskLedger(settings().ledger)) as ledger:
            session = Session(Gate(settings, ledger, b"secret"), Source(), ANALYST.key, os.urandom(16))
            yield _Job(session, self.sent)

    def ask(self, *requests):
        """The last reply of one job."""
        with self.job() as job:
            return [job.ask_all(request)["clinic"] for request in requests][-1]

    def release(self):
        return self.ask(SendRelease())

    def batches(self):
        return [batch.rows for batch in self.release().batches]

    def opening(self, job, **options):
        return Describe(job=job, site=0, options=TableOptions(**options))

    def describe(self, job="fit", **options):
        return self.ask(self.opening(job, **options))

    def score(self, model, **options):
        return self.ask(self.opening("score", **options), ScoreRows(model=model, site="clinic"))

    def spendings(self):
        return [(each.purpose, each.spending) for each in read_entries(self.settings.ledger) if each.spending]


class _Job(Job):
    one_owner = False
    names = ("clinic",)

    def __init__(self, session, sent):
        super().__init__()
        self._session, self._sent = session, sent

    def ask(self, requests):
        replies = {
            name: read_reply(name, request, self._session.respond(Envelope().holding(request)))
            for name, request in requests.items()
        }
        self._sent.extend(replies.values())
        return replies
