"""A site that lies gives an error or a usable model, and a request out of place gives an error."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import farflung
from farflung.backends.embedded import EmbeddedSites
from protocol import codec
from protocol.errors import ProtocolError
from protocol.messages.base import Message
from protocol.messages.columns import Adopt, Describe, TableOptions
from protocol.messages.fit import (
    BuildModel,
    CompareModels,
    LocalSettings,
    MeasureRows,
    OutlineColumns,
    SumParts,
)
from protocol.messages.model import FederatedModel
from site_node.jobs.dispatch import SiteJob, answer
from site_node.scoring.scorer import Scorer
from site_node.tables.read import read_table

ROWS = np.random.default_rng(0).normal(size=(2, 80, 3))


def lies(message, more=()):
    """The message with one field changed, in many ways."""
    for name, value in message:
        if isinstance(value, Message):
            others = list(lies(value, more))
        elif isinstance(value, np.ndarray):
            fills = (
                (0, -1, 1e-320, 1e99, 1e240, 1.7e308, *more)
                if value.dtype == float
                else (0, -1, 1 << 39, 1 << 62)
            )
            others = [
                value[:0],
                value[1:],
                value[::-1],
                value[..., :1],
                *(np.full_like(value, x) for x in fills),
            ]
        else:
            others = [None, -1, 0, 1, 102_400, -102_400, 1 << 61, 1e99]
        yield from (message.model_copy(update={name: other}) for other in others)


class Lying(EmbeddedSites):
    """The first site answers one kind of request with `lie`. Without one, its honest reply is kept."""

    def __init__(self, kind, lie=None):
        super().__init__({"liar": ROWS[0], "honest": ROWS[1]})
        self.kind, self.lie = kind, lie

    @contextmanager
    def job(self):
        with super().job() as job:
            ask_one = job.ask_one

            def answering(name, request):
                if name != "liar" or not isinstance(request, self.kind):
                    return ask_one(name, request)
                self.honest = ask_one(name, request)
                reply = codec.decode(codec.encode(self.lie or self.honest), request.reply_type)
                try:
                    request.check(reply)
                except ValueError as error:
                    raise ProtocolError(str(error)) from None
                return reply

            job.ask_one = answering
            yield job


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "combine"),
    [
        *(
            (kind, "neighbours")
            for kind in (OutlineColumns, BuildModel, CompareModels, SumParts, MeasureRows)
        ),
        *((kind, "vote") for kind in (BuildModel, MeasureRows)),
    ],
)
def test_a_lying_site_cannot_crash_the_coordinator(kind, combine, tmp_path):
    settings, refused = {"combine": combine, "alert_rate": 0.01, "detectors": "kmeans"}, 0
    farflung.fit(sites := Lying(kind), **settings)
    for lie in lies(sites.honest):
        try:
            model = farflung.fit(Lying(kind, lie), **settings)
        except ProtocolError:
            refused += 1
            continue
        model.save(tmp_path / "model.ffm")
        assert np.isfinite(farflung.load(tmp_path / "model.ffm").score(ROWS[1])).all()
    assert refused > 10


def test_requests_out_of_place_are_refused():
    stored, other = (farflung.fit(rows).stored for rows in (ROWS[0], ROWS[1, :, :2]))
    build = BuildModel(settings=LocalSettings(), width=3)

    def opened(rows):
        job = SiteJob(lambda options: read_table(rows, options))
        answer(Describe(job="fit", site=0, options=TableOptions()), job)
        return job

    job = opened(ROWS[0])
    with pytest.raises(ProtocolError, match="out of order"):
        answer(build, job)
    answer(Adopt(space=stored.space), job)
    answer(build.model_copy(update={"axes": stored.neighbourhood.axes}), job)
    for request in (
        build.model_copy(update={"axes": other.neighbourhood.axes}),
        CompareModels(models=(other.members[0].model,), sample=100),
        SumParts(parts=other.neighbourhood.parts),
        MeasureRows(model=other, sample=100),
    ):
        with pytest.raises(ProtocolError, match="feature space"):
            answer(request, job)
    answer(Adopt(space=stored.space), job := opened(ROWS[0, :9]))
    for request in (build, OutlineColumns(numbers=3, values=0)):
        with pytest.raises(ProtocolError, match="too few rows"):
            answer(request, job)


def test_any_model_that_decodes_scores_and_explains_any_cells():
    """A daemon scores real rows by a stranger's model, so a failure would tell of some cell."""
    frame = pd.DataFrame(ROWS[0]).assign(ward=["a", "b"] * 40)
    stored, scored = farflung.fit({"north": frame}, detectors="kmeans").stored, 0
    frame.iloc[:4] = [
        [np.nan, np.nan, 1, None],
        [1e300, -1e300, np.nan, "c"],
        [np.nan] * 3 + [None],
        [0, 0, 0, "a"],
    ]
    table, lonely = (
        read_table(frame[:6], TableOptions()),
        stored.members[0].model_copy(update={"affinities": np.zeros(4)}),
    )
    for lie in [
        *lies(stored, (1e-30, 1e12, 1e30, 1e-300, 1e300)),
        stored.model_copy(update={"members": (lonely,)}),
    ]:
        try:
            scorer = Scorer(codec.decode(codec.encode(lie), FederatedModel))
        except ProtocolError:
            continue
        scored += 1
        assert np.isfinite(scores := scorer.scores(table, "north")).all()
        assert len(list(scorer.flagged(table, scores, "north"))) == (scores > 1).sum()
    assert scored > 20
