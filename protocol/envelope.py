"""One ZeroMQ message: a header frame, then the encoded body in frames small enough for heartbeats."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace

from protocol.codec import encode
from protocol.errors import ProtocolError
from protocol.messages.base import Message

VERSION = 2
FRAME_BYTES = 1 << 16  # heartbeats drop a link on which one frame takes longer than their timeout
MAX_BODY_BYTES = 1 << 27

_MAGIC = b"farflung"
_PREFIX = struct.Struct("<8sH")  # the same in every version
_HEADER = struct.Struct("<8sH16sI")
_MAX_KIND_BYTES = 64


class OtherVersion(ProtocolError):
    def __init__(self, version: int) -> None:
        super().__init__(f"speaks protocol version {version}, not {VERSION}")


@dataclass(frozen=True)
class Envelope:
    """A job's requests to one site count from 1, and a reply repeats the number. `kind` is a class name."""

    job: bytes = bytes(16)
    number: int = 0
    kind: str = ""
    body: bytes = b""

    def holding(self, message: Message) -> "Envelope":
        return replace(self, kind=type(message).__name__, body=encode(message))

    @property
    def size(self) -> int:
        return _HEADER.size + len(self.kind) + len(self.body)

    def to_frames(self) -> list[bytes]:
        header = _HEADER.pack(_MAGIC, VERSION, self.job, self.number) + self.kind.encode()
        return [header, *(self.body[at : at + FRAME_BYTES] for at in range(0, len(self.body), FRAME_BYTES))]

    @classmethod
    def from_frames(cls, frames: Sequence[bytes]) -> "Envelope":
        header = frames[0]
        if len(header) < _PREFIX.size or not header.startswith(_MAGIC):
            raise ProtocolError("not a farflung message")
        if (version := _PREFIX.unpack_from(header)[1]) != VERSION:
            raise OtherVersion(version)
        kind = header[_HEADER.size :]
        if not kind.isalnum() or len(kind) > _MAX_KIND_BYTES:
            raise ProtocolError("malformed header")
        _, _, job, number = _HEADER.unpack_from(header)
        return cls(job, number, kind.decode(), b"".join(frames[1:]))
