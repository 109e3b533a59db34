"""Lists a source's files through Hadoop's file system layer, which serves every URI that Spark reads."""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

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
    def __init__(self, context: Any) -> None:
        self._hadoop = context._jvm.org.apache.hadoop  # pyspark has no public way to list files
        self._settings = context._jsc.hadoopConfiguration()

    def sizes(self, source: str) -> dict[str, int]:
        """The files of a path, folder or glob, by URI. Names that start with _ or . are not data."""
        path = self._hadoop.fs.Path(os.path.expanduser(source))
        system = path.getFileSystem(self._settings)
        matches = [system.getFileStatus(path)] if system.exists(path) else system.globStatus(path) or []
        sizes = dict(self._walk(system, matches))
        if not sizes:
            raise InputError(
                f"{source}: there is no such file. Check the path; names that start with _ or . are skipped."
            )
        return sizes

    def exists(self, uri: str) -> bool:
        path = self._hadoop.fs.Path(uri)
        return bool(path.getFileSystem(self._settings).exists(path))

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

    def _walk(self, system: Any, statuses: Any) -> Iterator[tuple[str, int]]:
        for status in statuses:
            path = status.getPath()
            if path.getName().startswith(("_", ".")):
                continue
            if status.isDirectory():
                yield from self._walk(system, system.listStatus(path))
            else:
                yield path.toString(), status.getLen()
