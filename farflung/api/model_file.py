"""The model file: a signature, a format version, a SHA-256 of the body, and the body in msgpack."""

import hashlib
import os
import struct

from coordinator.fit.federate import SiteSummary
from coordinator.fit.plan import FitPlan
from protocol import codec
from protocol.errors import InputError, ProtocolError
from protocol.messages.base import Message
from protocol.messages.columns import TableOptions
from protocol.messages.model import StoredModel
from site_node.output.whole_files import replacing

VERSION = 1
_SIGNATURE = b"farflung model\n"
_HEAD = struct.Struct(f"<{len(_SIGNATURE)}sI32s")


class ModelFile(Message):
    stored: StoredModel
    options: TableOptions
    plan: FitPlan | None
    sites: tuple[SiteSummary, ...]
    left_out: tuple[str, ...]


def write_model(path: str | os.PathLike[str], contents: ModelFile) -> None:
    body = codec.encode(contents)
    with replacing(path, binary=True) as file:
        file.write(_HEAD.pack(_SIGNATURE, VERSION, hashlib.sha256(body).digest()) + body)


def read_model(path: str | os.PathLike[str]) -> ModelFile:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            head = file.read(_HEAD.size)
            if not _SIGNATURE.startswith(head[: len(_SIGNATURE)]):
                raise InputError(
                    f"{path} is not a farflung model. Make one with `fit` or `top --save-model`."
                )
            body = file.read()
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from None
    damaged = f"{path} is cut off or damaged. Copy it again, or fit again."
    if len(head) < _HEAD.size:
        raise InputError(damaged)
    _, version, digest = _HEAD.unpack(head)
    if version > VERSION:
        raise InputError(
            f"{path} was written by a newer farflung (format {version}; this one reads {VERSION}). "
            "Upgrade farflung, or fit again."
        )
    if version != VERSION or hashlib.sha256(body).digest() != digest:
        raise InputError(damaged)
    try:
        return codec.decode(body, ModelFile)
    except ProtocolError as error:
        raise InputError(f"{damaged} ({error})") from None
