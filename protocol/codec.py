"""msgpack with arrays as raw bytes. Decoding builds plain data only, in memory that the input bounds."""

import struct
from typing import Any, TypeVar

import msgpack
import numpy as np
from pydantic import ValidationError

from protocol.errors import ProtocolError
from protocol.limits import MAX_FEATURES
from protocol.messages.base import Message

MessageT = TypeVar("MessageT", bound=Message)

# The extension type says what an array holds; its data starts with the number of axes and their lengths.
_ARRAY_TYPES = {1: np.dtype("<f8"), 2: np.dtype("<i8")}
# One byte of msgpack can become 70 of Python, and several validation errors.
_MAX_ITEMS = 20_000  # in one list or map
_MAX_VALUES = 500_000
_MAX_CONTAINERS = 64_000
_LIST_MARKS = {*range(0x90, 0xA0), 0xDC, 0xDD}
_MAP_MARKS = {*range(0x80, 0x90), 0xDE, 0xDF}


def encode(message: Message) -> bytes:
    packed: bytes = msgpack.packb(message, default=_to_plain)
    return packed


def decode(data: bytes, expected: type[MessageT]) -> MessageT:
    try:
        _count_values(data)
        plain = msgpack.unpackb(data, ext_hook=_to_array, max_array_len=_MAX_ITEMS, max_map_len=_MAX_ITEMS)
        return expected.model_validate(plain)
    except ValidationError as error:
        raise ProtocolError(f"malformed {expected.__name__}: {_first_problem(error)}") from None
    except (ValueError, TypeError, KeyError, IndexError, struct.error, msgpack.UnpackException):
        raise ProtocolError(f"malformed {expected.__name__}: not valid msgpack") from None


def _count_values(data: bytes) -> None:
    """Walk the structure without building it. msgpack's own limits hold for each container, not for all."""
    reader = msgpack.Unpacker(max_buffer_size=len(data) + 1)
    reader.feed(data)
    seen, announced, containers = 0, 1, 0
    while seen < announced:
        mark = data[reader.tell()]
        if mark in _LIST_MARKS or mark in _MAP_MARKS:
            announced += reader.read_array_header() if mark in _LIST_MARKS else 2 * reader.read_map_header()
            containers += 1
            if announced > _MAX_VALUES or containers > _MAX_CONTAINERS:
                raise ProtocolError("malformed message: too many values")
        else:
            reader.skip()
        seen += 1


def _first_problem(error: ValidationError) -> str:
    if error.error_count() > 100:  # listing them would take more memory than the message
        return f"{error.error_count()} wrong values"
    first = error.errors(include_input=False)[0]
    return f"{'.'.join(map(str, first['loc']))[:100]}: {first['msg'][:200]}"


def _to_plain(value: Any) -> Any:
    if isinstance(value, Message):
        return value.__dict__
    code = next(code for code, dtype in _ARRAY_TYPES.items() if dtype == value.dtype)
    return msgpack.ExtType(code, struct.pack(f"<B{value.ndim}Q", value.ndim, *value.shape) + value.tobytes())


def _to_array(code: int, data: bytes) -> Any:
    shape = struct.unpack_from(f"<{data[0]}Q", data, 1)
    if max(shape, default=0) > max(len(data), MAX_FEATURES):
        raise ValueError("an empty array of absurd shape")
    # The copy is aligned and writable, which is the one kind of array that the kernels are compiled for.
    return np.frombuffer(data, _ARRAY_TYPES[code], offset=1 + 8 * len(shape)).reshape(shape).copy()
