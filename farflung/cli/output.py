"""Results go to standard output; progress and notes go to standard error."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coordinator.columns.agreement import Agreement

_NAMES_LISTED = 40
_WIDEST_CELL = 200


def printable(text: str) -> str:
    """A cell must not be able to steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def print_table(records: Sequence[dict[str, Any]]) -> None:
    """Aligned plain text, the same in a terminal, a pipe and a log. Empty columns are left out."""
    from rich.cells import cell_len

    from site_node.output.wording import shown

    columns = []
    for name in sorted(records[0] if records else (), key=lambda name: name == "reasons"):  # the widest
        values = [record[name] for record in records]
        if any(value is not None for value in values):
            cells = [printable(shown(value)[:_WIDEST_CELL]).replace("\n", " ") for value in [name, *values]]
            cells[0] = cells[0].replace("_", " ")
            width, right = max(map(cell_len, cells)), not any(isinstance(value, str) for value in values)
            pads = [" " * (width - cell_len(cell)) for cell in cells]
            columns.append(
                [pad + cell if right else cell + pad for cell, pad in zip(cells, pads, strict=True)]
            )
    for cells_of_line in zip(*columns, strict=True):
        print("  ".join(cells_of_line).rstrip())


def print_agreement(agreement: "Agreement") -> None:
    """Each column's role, the missing cells, and anything that the user should check."""
    titles = {"number": "Numbers", "category": "Categories", "label": "Labels, not measured"}
    for kind, title in (titles | {"id": "Id", "ignored": "Ignored"}).items():
        roles = [role for role in agreement.roles if role.role == kind]
        _note_list(title, [f"{role.name} ({role.note})" if role.note else role.name for role in roles])
    for advice in filter(None, [agreement.missing_cells(), *agreement.notes, *agreement.faults]):
        note(advice)


def _note_list(title: str, items: list[str]) -> None:
    more = f" and {len(items) - _NAMES_LISTED} more (--json lists all)" if len(items) > _NAMES_LISTED else ""
    if items:
        note(f"{title}: {', '.join(items[:_NAMES_LISTED])}{more}")


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """A callback that keeps one live line on a terminal, and is silent anywhere else."""
    if not sys.stderr.isatty():
        yield lambda _line: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("starting") as status:
        yield lambda line: status.update(Text(printable(line)))
