"""Reads SAS, SPSS and Stata files through pyreadstat, which turns their missing codes into gaps."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from protocol.errors import InputError
from protocol.messages.columns import match_key
from site_node.tables.batch import Batch, Cells, Column, Wanted, check_width, column_names, column_of
from site_node.tables.cells.spellings import as_text
from site_node.tables.frames.arrays import spans

_STARTS = {
    ("SAS", "read_sas7bdat"): re.compile(rb"\0{12}\xc2\xea\x81\x60"),
    ("SAS", "read_xport"): re.compile(rb"HEADER RECORD\*{7}LIB"),
    ("SPSS", "read_sav"): re.compile(rb"\$FL[23]"),
    ("Stata", "read_dta"): re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
}
START_BYTES = 32

Labels = Mapping[Any, str]


def recognises(start: bytes) -> bool:
    return any(pattern.match(start) for pattern in _STARTS.values())


def batches(stream: io.BufferedReader, wanted: Wanted) -> Iterator[Batch]:
    start = stream.peek(START_BYTES)
    package, reader = next(key for key, pattern in _STARTS.items() if pattern.match(start))
    try:
        import pyreadstat
    except ImportError:
        raise InputError(f"a {package} file needs pyreadstat: pip install 'farflung[stats]'.") from None
    content, encoding = io.BytesIO(stream.read()), wanted.options.encoding
    try:
        read = partial(getattr(pyreadstat, reader), content, output_format="dict", encoding=encoding)
        check_width(read(metadataonly=True)[1].number_columns)
        content.seek(0)
        data, about = read()
        formats = about.value_labels
        if package == "SAS" and (catalog := _catalog_beside(stream)):
            _, of_catalog = pyreadstat.read_sas7bcat(catalog, output_format="dict", encoding=encoding)
            formats = of_catalog.value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        problem = f"this {package} file cannot be read{{}}. Copy it again, or name its --encoding."
        raise InputError(problem.format(f" ({error})"), public=problem.format("")) from None
    del content, read
    names = dict(zip(column_names(list(data), wanted), data, strict=True))
    labels = {
        name: _labels(name, data[field], formats.get(about.variable_to_label.get(field), {}), wanted)
        for name, field in names.items()
    }
    for rows in spans(max(map(len, data.values()), default=0), len(names)):
        columns = {
            name: _column(name, data[field][rows.start : rows.stop], labels[name], wanted)
            for name, field in names.items()
        }
        yield Batch(columns, rows)


def _catalog_beside(stream: io.BufferedReader) -> Path | None:
    """SAS keeps value labels in a file of their own."""
    path = Path(str(getattr(stream, "name", "")) or "table")
    choices = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    return next(filter(Path.is_file, choices), None)


def _labels(name: str, values: Sequence[Any], labels: Labels, wanted: Wanted) -> Labels:
    """A column is categories if most of its values have labels. A scale with named ends stays numbers."""
    if not labels or match_key(name) in (wanted.id, *wanted.numbers, *map(match_key, wanted.options.number)):
        return {}
    held = {value for value in values if value is not None and value == value}
    if not wanted.as_written(name) and 2 * len(held & labels.keys()) <= len(held):
        return {}
    tokens = wanted.options.missing_in(name)  # a code that the user calls missing must stay a code
    return {code: label for code, label in labels.items() if as_text(code) not in tokens}


def _column(name: str, values: Sequence[Any], labels: Labels, wanted: Wanted) -> Column | None:
    if wanted.skips(name):
        return None
    if not labels:
        return column_of(values, wanted.as_written(name))
    cells = Cells.of([labels.get(value, value) for value in values], as_written=True)
    return Cells(cells.codes, cells.levels, is_category=True)
