"""Scoring a site's rows where they are. The worklist stays at the site, and noisy counts leave."""

from typing import Annotated

from pydantic import Field

from protocol.limits import MAX_COLUMNS
from protocol.messages.base import FEW, Count, Disclosure, Message, Reply, Request
from protocol.messages.model import StoredModel
from protocol.messages.standing import Date, Standing


class NoisyCount(Message):
    """How many of `rows` are flagged. 19 times in 20, the true count is within `margin` of it."""

    rows: Count
    flagged: Annotated[int, Field(gt=-(1 << 62), lt=1 << 62)]  # clamping would bias a sum over sites
    margin: Count
    persons: bool = False  # `flagged` counts the persons who have a flagged row
    date: Date | None = None  # of the first answer, if the question was asked before


class Scored(Reply):
    rows: Count
    counted: NoisyCount  # of the rows that had an allowance left
    arrived: NoisyCount | None  # of the rows that came since the last `score`; None on the first
    missing: Annotated[
        dict[str, Annotated[float, Field(ge=0, le=1)]], Field(max_length=MAX_COLUMNS)
    ]  # shares
    worklist: Annotated[str, Field(max_length=200)]  # the file's name in the site's worklist folder
    standing: Standing | None = None

    def disclosure(self) -> Disclosure:
        return Disclosure(counts=(FEW,) * (1 + len(self.missing)))


class ScoreRows(Request[Scored]):
    """Follows `Describe(job="score")`. `site` is the name to write in the worklist."""

    reply_type = Scored
    model: StoredModel
    site: Annotated[str, Field(max_length=200)]
    run: Annotated[str, Field(pattern="^[0-9a-f]{0,32}$")] = ""  # the same for each attempt at one job

    def check(self, reply: Scored) -> None:
        if any(each and each.rows > reply.rows for each in (reply.counted, reply.arrived)):
            raise ValueError("counted more rows than it has")
        if not reply.missing.keys() <= {column.name for column in self.model.space.columns}:
            raise ValueError("named a column that the model lacks")
