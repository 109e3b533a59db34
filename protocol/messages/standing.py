"""What a private site has published, and whether that still speaks for its table. No cell affects it."""

from typing import Annotated

from pydantic import Field

from protocol.messages.base import Count, Message

Date = Annotated[str, Field(pattern=r"^\d{4}-\d\d-\d\d$")]


class Standing(Message):
    epsilon: Annotated[float, Field(gt=0)]  # the site's privacy level
    spent: Annotated[float, Field(ge=0)] = 0  # the most that any row has cost, as epsilon
    promised: Annotated[float, Field(ge=0)] = 0  # the most that it can come to: `epsilon`, until a renewal
    date: Date | None = None  # of the latest batch
    rows: Count = 0  # published
    waiting: Count = 0  # new rows, too few for a batch
    advice: Annotated[str, Field(max_length=500)] = ""  # what its operator should run, and why
