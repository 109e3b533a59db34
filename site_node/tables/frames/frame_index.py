"""Makes a pandas index the id column, whether it comes from a frame or from a saved one's file."""

from collections.abc import Sequence
from dataclasses import replace

from protocol.messages.columns import match_key
from site_node.tables.batch import Batch, Cells, Column, Wanted, column_names
from site_node.tables.cells.kinds import as_cells
from site_node.tables.cells.spellings import as_text

Level = tuple[object, Column]  # its label, which may be None, and its cells as written
UNNAMED = ("index", "frame index")  # what an index without a name is called


def with_index(batch: Batch, levels: Sequence[Level], wanted: Wanted) -> Batch:
    """The levels together label the rows.

    A named one is an ordinary column if an option or a model speaks of it, or if the id is another column.
    """
    columns, taken = dict(batch.columns), set(map(match_key, batch.columns))
    named = [("" if label is None else column_names([label])[0], column) for label, column in levels]
    whole = _index_name([name for name, _ in named], taken)
    if whole and match_key(whole) in wanted.ignored:  # then no other option may bring a level back
        return replace(batch, columns=columns | {whole: None})
    displaced = wanted.options.id is not None and wanted.id != match_key(whole or "")
    rest = []
    for name, column in named:
        if name and match_key(name) not in taken and (displaced or wanted.names(name)):
            columns[name] = None if wanted.skips(name) else column
            taken.add(match_key(name))
        elif match_key(name) not in wanted.ignored:
            rest.append((name, column))
    if index := _index_name([name for name, _ in rest], taken):
        columns[index] = None if wanted.skips(index) else _joined([column for _, column in rest])
    return replace(batch, columns=columns, index=index)


def _index_name(names: Sequence[str], taken: set[str]) -> str | None:
    choices = (", ".join(names), *UNNAMED) if all(names) else UNNAMED
    return next((name for name in choices if match_key(name) not in taken), None) if names else None


def _joined(parts: Sequence[Column]) -> Column:
    if len(parts) == 1:
        return parts[0]
    texts = [
        map(list(map(as_text, cells.levels)).__getitem__, cells.codes.tolist())
        for cells in map(as_cells, parts)
    ]
    return Cells.of_text([", ".join(row) for row in zip(*texts, strict=True)])
