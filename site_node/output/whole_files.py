"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from protocol.errors import InputError
from site_node.output.durable import sync


class CannotWrite(InputError):
    """An output file failed. Where a job ran to its end all the same, `result` is what it found."""

    def __init__(self, message: str, *, public: str | None = None, result: Any = None) -> None:
        super().__init__(message, public=public)
        self.result = result


@contextmanager
def replacing(path: str | os.PathLike[str], *, binary: bool = False) -> Iterator[IO[Any]]:
    """A file that takes the place of `path` once the block ends without an error."""
    options: dict[str, Any] = {"mode": "wb"} if binary else {"mode": "w", "newline": "", "encoding": "utf-8"}
    given = Path(path).expanduser()
    target = given.resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        if given.exists() and not given.is_file():  # a pipe or a device cannot be replaced
            with open(given, **options) as file:
                yield file
            return
        with open(draft, **options) as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            sync(file.fileno())
        draft.replace(target)
    except OSError as error:
        problem = error.strerror or "the system refused"
        raise CannotWrite(
            f"Cannot write {path}: {problem}.", public=f"it cannot write a file: {problem}"
        ) from None
    finally:
        if draft.is_file():
            draft.unlink()
