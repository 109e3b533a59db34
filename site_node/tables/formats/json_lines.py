"""Reads JSON Lines: one object a line, whose keys are the columns. Or one JSON list of such objects."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from protocol.errors import InputError
from protocol.messages.columns import match_key
from site_node.tables.batch import Batch, Cells, Wanted
from site_node.tables.frames.records import Records, flat, record_batches


def recognises(text: str) -> bool:
    return bool(re.match(r'(?:\s|(?:#|//|```).*\n)*+(\[\s*)?\{\s*["}]', text))


def batches(blocks: Iterator[str], wanted: Wanted) -> Iterator[Batch]:
    first = next(blocks)
    if first.lstrip().startswith("["):
        yield from record_batches(_list("".join([first, *blocks])), wanted)
        return
    records, line = Records(wanted), 0
    for block, following in pairwise(chain([first], blocks, [""])):
        for text in block.split("\n")[:-1]:
            line += 1
            if text.strip() and not text.startswith(("#", "//", "```")):
                if records.is_full:
                    yield _awaiting(records.take("line"), wanted)
                records.add(_record(text, line), line)
        if following and not wanted.whole:
            yield _awaiting(records.take("line"), wanted)
    yield records.take("line")


def _awaiting(batch: Batch, wanted: Wanted) -> Batch:
    """A model's column is not lacking while its key may yet appear."""
    unseen = wanted.known.keys() - map(match_key, batch.columns)
    blank = Cells(np.zeros(len(batch.places), np.int32), [""])
    return replace(batch, columns=batch.columns | {wanted.known[key]: blank for key in sorted(unseen)})


def _list(text: str) -> list[Any]:
    try:
        return list(json.loads(text))
    except (ValueError, RecursionError) as error:
        line = getattr(error, "lineno", 1)
        raise InputError(
            f"line {line} is not valid JSON. Mend it, or save one object on each line."
        ) from None


def _record(text: str, line: int) -> dict[str, Any]:
    try:
        record = json.loads(text)
        if isinstance(record, dict):
            return flat(record) if text.count("{") > 1 else record
    except (ValueError, RecursionError):
        pass
    raise InputError(f"line {line} is not a JSON object. JSON Lines has one whole object on each line.")
