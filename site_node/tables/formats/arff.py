"""Reads Weka's ARFF files. SciPy's reader fails on strings, accents, and quotes that the first row lacks."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from protocol.errors import InputError
from site_node.tables.batch import Batch, Cells, Column, Wanted, batch_rows, column_names

_START = re.compile(r"(?:\s|%.*\n)*+@relation\s", re.IGNORECASE)
_WORD = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[{}]|[^,\s{}]+""")

Line = tuple[int, list[str]]  # its number, and its words


def recognises(text: str) -> bool:
    return bool(_START.match(text))


def batches(blocks: Iterable[str], wanted: Wanted) -> Iterator[Batch]:
    lines = _lines(blocks)
    labels, nominal = _attributes(lines)
    names = column_names(labels, wanted)
    rows = list(islice(lines, size := batch_rows(4 * len(names))))
    while True:
        for line, words in rows:
            if "{" in words:
                raise InputError(f"line {line} is a sparse or weighted ARFF row. Save it with plain rows.")
            if len(words) != len(names):
                raise InputError(f"line {line} has {len(words)} cells for {len(names)} attributes. Mend it.")
        cells = zip(*(words for _, words in rows), strict=True) if rows else [()] * len(names)
        columns = {
            name: None if wanted.skips(name) else _column(Cells.of_text(column), is_nominal)
            for name, is_nominal, column in zip(names, nominal, cells, strict=True)
        }
        yield Batch(columns, [line for line, _ in rows], "line", marks=frozenset("."))
        if not (rows := list(islice(lines, size))):
            return


def _lines(blocks: Iterable[str]) -> Iterator[Line]:
    texts = (text for block in blocks for text in block.removesuffix("\n").split("\n"))
    for line, words in enumerate(map(_WORD.findall, texts), 1):
        if words and words[-1][0] == "%":
            words.pop()
        if words:
            yield line, words


def _attributes(lines: Iterator[Line]) -> tuple[list[str], list[bool]]:
    """Each one's name, and whether it is nominal: categories, even where its values are 0 and 1."""
    names: list[str] = []
    nominal: list[bool] = []
    for line, (keyword, *words) in lines:
        if keyword.lower() == "@data" and names:
            return names, nominal
        if keyword.lower() == "@attribute" and len(words) > 1 and words[1].lower() != "relational":
            names.append(_unquoted(words[0]))
            nominal.append(words[1] == "{")
        elif keyword.lower() != "@relation":
            raise InputError(f"line {line} is not an ARFF attribute of numbers, text or dates. Mend it.")
    raise InputError("this ARFF file has no @DATA line. Copy it again.")


def _column(cells: Cells, is_nominal: bool) -> Column:
    return Cells(cells.codes, [_unquoted(str(level)) for level in cells.levels], is_nominal)


def _unquoted(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if word[0] == word[-1] in "'\"" else word
