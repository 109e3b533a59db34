"""Numba's disk cache, made to notice a change in any source that a kernel uses, and its own damage."""

import ast
import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps

PACKAGE = __name__.partition(".")[0]


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's own looks at the kernel's file alone, and misses the steps and constants that it imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = sha256(repr(sorted(_sources(function.__module__).items())).encode()).digest()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs the next run some time, and this run nothing
            super().save_overload(signature, compiled)


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """An entry that is damaged, or that another process wrote for other source or types, counts as absent."""

    def save(self, key: Any, compiled: Any) -> None:
        entry = dumps((key, compiled))
        super().save(key, (self._checksum(entry), entry))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # unpickling damaged bytes can raise anything
            checksum, entry = super().load(key)
            if checksum == self._checksum(entry):
                saved_key, compiled = pickle.loads(entry)
                return compiled if saved_key == key else None
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return dict(super()._load_index())
        return {}

    def _checksum(self, entry: bytes) -> bytes:
        return sha256(self._source_stamp + entry).digest()


@cache
def _sources(module: str) -> dict[str, bytes]:
    """A hash of the module's source, and of all that it imports from this package, however indirectly."""
    source = inspect.getsource(sys.modules[module])
    hashes = {module: sha256(source.encode()).digest()}
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            parent = getattr(statement, "module", None)
            for alias in statement.names:
                name = f"{parent}.{alias.name}" if parent else alias.name
                imported = name if name in sys.modules else str(parent)
                if imported.startswith(f"{PACKAGE}."):
                    hashes |= _sources(imported)
    return hashes
