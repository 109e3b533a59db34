"""Checks a command's output files before its job starts, and writes them after it."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from protocol.errors import InputError

_NEVER_WRITTEN = {".xlsx", ".xls", ".ods", ".parquet", ".gz", ".pdf"}
_OWN_OPENINGS = (
    b"farflung model",
    b"farflung release",
    b"<!doctype html>",
    b"rank,site,row,id,",
    b"site,row,id,score,",
    b"site,rows,flagged,",
    b"site,column,kind,text,",
    b"model,precision,",
)


def check_writable(*paths: Path | None, inputs: Iterable[str | Path] | None = None) -> None:
    """Before a long job: its outputs can be written, and would overwrite neither an input nor each other."""
    taken = {Path(each).resolve() for each in inputs or ()}
    for path in filter(None, paths):
        if str(path) == "-":
            raise InputError("'-' is not a file name here. To print it, give /dev/stdout or use --json.")
        if path.suffix.lower() in _NEVER_WRITTEN:
            raise InputError(
                f"farflung writes no {path.suffix} files, so {path} would mislead. Tables are .csv."
            )
        if path.resolve() in taken:
            raise InputError(f"{path} is already an input or output of this command. Choose another name.")
        taken.add(path.resolve())
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(
                f"Cannot write {path}. Name a file in a folder that exists and that you may write to."
            )
        if _is_users_table(path):
            raise InputError(
                f"{path} holds a table that farflung did not write. Name another file, or delete it first."
            )


@contextmanager
def saving(*failed: InputError) -> Iterator[Callable[..., bool]]:
    """Gives `save(write, path, ...)`. Its failures wait until the block has printed the job's result."""
    errors = list(failed)

    def save(write: Callable[..., None], path: Path | None, *arguments: object) -> bool:
        try:
            if path:
                write(path, *arguments)
        except InputError as error:
            errors.append(error)
            return False
        return bool(path)

    yield save
    if errors:
        raise InputError(" ".join(map(str, errors)))


def _is_users_table(path: Path) -> bool:
    """In `-o *.csv`, the shell makes the first table the output."""
    from site_node.tables.read import site_name

    if site_name(path) == path.name or not path.is_file():
        return False
    with path.open("rb") as file:
        opening = file.read(32)
    return bool(opening) and not opening.startswith(_OWN_OPENINGS)
