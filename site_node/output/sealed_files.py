"""A message as a file: a signature, a format version, a SHA-256 of the body, and the body in msgpack."""

import hashlib
import os
import struct
from collections.abc import Mapping
from dataclasses import dataclass

from protocol import codec
from protocol.codec import MessageT
from protocol.errors import InputError, ProtocolError
from protocol.messages.base import Message
from site_node.output.whole_files import replacing

_SEAL = struct.Struct("<I32s")


@dataclass(frozen=True)
class Format:
    """`maker` and `again` are for errors: what writes such a file, and how to get a new one."""

    kind: str
    version: int
    maker: str
    again: str

    @property
    def _signature(self) -> bytes:
        return f"farflung {self.kind}\n".encode()

    def write(self, path: str | os.PathLike[str], contents: Message) -> None:
        body = codec.encode(contents)
        with replacing(path, binary=True) as file:
            file.write(self._signature + _SEAL.pack(self.version, hashlib.sha256(body).digest()) + body)

    def read(self, path: str | os.PathLike[str], versions: Mapping[int, type[MessageT]]) -> MessageT:
        """`versions` says what the body holds, in each version that has been released."""
        try:
            with open(os.path.expanduser(path), "rb") as file:
                if not self._signature.startswith(file.read(len(self._signature))):
                    raise InputError(f"{path} is not a farflung {self.kind}. Make one with {self.maker}.")
                seal, body = file.read(_SEAL.size), file.read()
        except OSError as error:
            raise InputError(f"Cannot read the {self.kind} {path}: {error.strerror}.") from None
        damaged = f"{path} is cut off or damaged. Copy it again, or {self.again}."
        if len(seal) < _SEAL.size:
            raise InputError(damaged)
        version, digest = _SEAL.unpack(seal)
        if version > self.version:
            raise InputError(
                f"{path} was written by a newer farflung (format {version}; this one reads {self.version}). "
                f"Upgrade farflung, or {self.again}."
            )
        if version not in versions or hashlib.sha256(body).digest() != digest:
            raise InputError(damaged)
        try:
            return codec.decode(body, versions[version])
        except ProtocolError as error:
            raise InputError(f"{damaged} ({error})") from None
