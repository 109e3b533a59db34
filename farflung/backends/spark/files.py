"""Lists a source's files through Hadoop's file system layer, which serves every URI that Spark reads."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import Any, Self

from farflung.backends.spark.failures import path_failures, promptly
from protocol.errors import InputError

_LARGEST_FOOTER = 1 << 28
_GLOB = re.compile(r"[\\*?\[\]{}]")


def literal(path: str) -> str:
    """The glob that matches only this path. Hadoop also splits at commas, except between braces."""
    return _GLOB.sub(r"\\\g<0>", path).replace(",", r"{\,}")


def order_of(path: str) -> str:
    """Hadoop and Spark spell a URI's start differently, so files go by the rest."""
    return re.sub(r"^[\w+.-]+:/+", "", path)


class Files:
    def __init__(self, jvm: Any, settings: Any) -> None:
        self._hadoop, self._settings = jvm.org.apache.hadoop, settings

    @classmethod
    def of(cls, context: Any) -> Self:
        return cls(context._jvm, context._jsc.hadoopConfiguration())  # pyspark has no public way to files

    def sizes(self, source: str) -> dict[str, int]:
        """The files of a path, folder or glob, by URI. Names that start with _ or . are not data."""
        with path_failures(f"Cannot read {source}"):
            return dict(self._listed(source))

    def exists(self, uri: str) -> bool:
        """Ask this first: it alone gives up soon on a file system that is down."""

        def ask() -> bool:
            with path_failures(f"Cannot open {uri}"):
                path = self._hadoop.fs.Path(uri)
                return bool(path.getFileSystem(self._settings).exists(path))

        return promptly(ask, f"The file system of {uri}")

    def check_source(self, source: str) -> None:
        with path_failures(f"Cannot read {source}"):
            path = self._hadoop.fs.Path(next(self._listed(source))[0])
            path.getFileSystem(self._settings).open(path).close()

    def check_new_folder(self, folder: str) -> None:
        """Only a real write meets permissions, quotas and safe mode alike."""
        if self.exists(folder := os.path.expanduser(folder)):
            raise InputError(
                f"{folder} exists. Spark writes scores to a new folder: remove it, or name another."
            )
        with path_failures(f"Cannot write {folder}"):
            path = self._hadoop.fs.Path(folder)
            system = path.getFileSystem(self._settings)
            path = system.makeQualified(path)
            while not system.exists(path):
                path = path.getParent()
            trial = self._hadoop.fs.Path(path, f"_farflung-{secrets.token_hex(8)}")
            if not system.mkdirs(trial):
                raise InputError(f"Cannot write {folder}: no folder can be made in {path.toString()}.")
            system.delete(trial, False)

    def head(self, uri: str, size: int) -> bytes:
        """The first bytes, unpacked as Spark would unpack them."""
        path = self._hadoop.fs.Path(uri)
        codec = self._hadoop.io.compress.CompressionCodecFactory(self._settings).getCodec(path)
        stream = path.getFileSystem(self._settings).open(path)
        with closing(codec.createInputStream(stream) if codec else stream) as opened:
            return bytes(opened.readNBytes(size))

    def parquet_footer(self, uri: str, size: int) -> bytes:
        """The end of a Parquet file of `size` bytes, which is enough to read its schema."""
        path = self._hadoop.fs.Path(uri)
        with closing(path.getFileSystem(self._settings).open(path)) as stream:
            stream.seek(size - 8)
            length = int.from_bytes(stream.readNBytes(4), "little") + 8
            if length > min(size, _LARGEST_FOOTER):
                raise InputError(
                    f"{uri}: this Parquet file is damaged or cut short. Export or copy it again."
                )
            stream.seek(size - length)
            return bytes(stream.readNBytes(length))

    def _listed(self, source: str) -> Iterator[tuple[str, int]]:
        exists = self.exists(source := os.path.expanduser(source))
        path = self._hadoop.fs.Path(source)
        system = path.getFileSystem(self._settings)
        files = self._walk(system, [system.getFileStatus(path)] if exists else system.globStatus(path) or [])
        if (first := next(files, None)) is None:
            raise InputError(
                f"{system.makeQualified(path).toString()}: there is no such file. "
                "Check the path; names that start with _ or . are skipped."
            )
        return chain([first], files)

    def _walk(self, system: Any, statuses: Any) -> Iterator[tuple[str, int]]:
        for status in statuses:
            path = status.getPath()
            if path.getName().startswith(("_", ".")):
                continue
            if status.isDirectory():
                yield from self._walk(system, system.listStatus(path))
            else:
                yield path.toString(), status.getLen()
