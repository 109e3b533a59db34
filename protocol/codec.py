"""msgpack with arrays as raw bytes. Decoding builds plain data only, and refuses oversized containers."""

import struct
from typing import Any, TypeVar

import msgpack
import numpy as np
from pydantic import ValidationError

from protocol.errors import ProtocolError
from protocol.messages.base import Message

MessageT = TypeVar("MessageT", bound=Message)

# The extension type says what an array holds; its data starts with the number of axes and their lengths.
_ARRAY_TYPES = {1: np.dtype("<f8"), 2: np.dtype("<i8")}
_MAX_ITEMS = 20_000


def encode(message: Message) -> bytes:
    packed: bytes = msgpack.packb(message, default=_to_plain)
    return packed


def decode(data: bytes, expected: type[MessageT]) -> MessageT:
    try:
        plain = msgpack.unpackb(data, ext_hook=_to_array, max_array_len=_MAX_ITEMS, max_map_len=_MAX_ITEMS)
        return expected.model_validate(plain)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))
        raise ProtocolError(f"malformed {expected.__name__}: {place[:100]}: {first['msg'][:200]}") from None
    except (ValueError, TypeError, KeyError, IndexError, struct.error, msgpack.UnpackException):
        raise ProtocolError(f"malformed {expected.__name__}: not valid msgpack") from None


def _to_plain(value: Any) -> Any:
    if isinstance(value, Message):
        return value.__dict__
    code = next(code for code, dtype in _ARRAY_TYPES.items() if dtype == value.dtype)
    return msgpack.ExtType(code, struct.pack(f"<B{value.ndim}Q", value.ndim, *value.shape) + value.tobytes())


def _to_array(code: int, data: bytes) -> Any:
    shape = struct.unpack_from(f"<{data[0]}Q", data, 1)
    # The copy is aligned and writable, which is the one kind of array that the kernels are compiled for.
    return np.frombuffer(data, _ARRAY_TYPES[code], offset=1 + 8 * len(shape)).reshape(shape).copy()
