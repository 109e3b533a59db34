"""Reads JSON Lines: one object a line, whose keys are the columns."""

import json
import re
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

from protocol.errors import InputError
from protocol.messages.columns import match_key
from site_node.tables.batch import Batch, Cells, Wanted, check_width
from site_node.tables.records import flat, record_columns


def recognises(text: str) -> bool:
    return bool(re.match(r'(?:\s|(?:#|//|```).*\n)*+(\[\s*)?\{\s*["}]', text))


def batches(blocks: Iterator[str], wanted: Wanted) -> Iterator[Batch]:
    keys: dict[str, None] = {}
    line = 0
    for block, following in pairwise(chain(blocks, [""])):
        lines, records = [], []
        for text in block.split("\n")[:-1]:
            line += 1
            if text.strip() and not text.startswith(("#", "//", "```")):
                lines.append(line)
                records.append(record := _record(text, line))
                keys.update(dict.fromkeys(record))
                check_width(len(keys))
        columns = record_columns(records, keys, wanted)
        if following:  # a model's column is not lacking while its key may yet appear
            unseen = wanted.known.keys() - map(match_key, keys)
            columns |= {wanted.known[key]: Cells.of([""] * len(lines)) for key in sorted(unseen)}
        yield Batch(columns, lines, "line")


def _record(text: str, line: int) -> dict[str, Any]:
    try:
        record = json.loads(text)
        if isinstance(record, dict):
            return flat(record) if text.count("{") > 1 else record
    except (ValueError, RecursionError):
        pass
    raise InputError(f"line {line} is not a JSON object. JSON Lines has one whole object on each line.")
