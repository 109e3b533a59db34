"""Seeded ways to spoil a valid message."""

import math
import struct

import msgpack
import numpy as np

ODD_VALUES = [
    *(None, True, "", "x" * 5000, "\x1b[2J", b"\xff", [], {}, [[]], {"": {}}),
    *(0, 1, -1, -2, 9_999, 10_001, 1 << 31, 1 << 40, (1 << 62) - 1, (1 << 64) - 1, -(1 << 63)),
    *(math.nan, math.inf, -math.inf, 1e308, -1e308, 1e-308, 0.5),
]
ODD_FLOATS = [math.nan, math.inf, -math.inf, 1e308, -1e308, 1e200, 1e-320, 0.0, -1.0]
ODD_INTEGERS = [-1, 0, 1, 10**6, 1 << 40, (1 << 63) - 1, -(1 << 63)]


def spoil_bytes(body, random):
    at = random.randrange(len(body))
    return random.choice(
        [
            lambda: body[:at],
            lambda: body + body[at:],
            lambda: body[:at] + random.randbytes(1) + body[at + 1 :],
            lambda: random.randbytes(at),
            lambda: body[:at] + b"\x91" * 3000 + body[at:],
            lambda: body[:at] + b"\xdd\xff\xff\xff\xff" + body[at:],
            lambda: body[:at] + b"\xc9\x7f\xff\xff\xff\x01" + body[at:],
        ]
    )()


def spoil_value(body, random):
    """Still valid msgpack, with one value changed somewhere inside."""
    return msgpack.packb(_spoilt(msgpack.unpackb(body), random))


def _spoilt(value, random):
    if isinstance(value, msgpack.ExtType) and random.random() < 0.9:
        return _spoilt_array(value, random)
    if isinstance(value, dict | list) and value and random.random() < 0.95:
        place = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
        chance = random.random()
        if chance < 0.07:
            del value[place]
        elif chance < 0.2 and isinstance(value, list):
            value.append(value[place])
        else:
            value[place] = _spoilt(value[place], random)
        return value
    alike = [odd for odd in ODD_VALUES if type(odd) is type(value)]
    return random.choice(alike if alike and random.random() < 0.7 else ODD_VALUES)


def _spoilt_array(packed, random):
    shape = struct.unpack_from(f"<{packed.data[0]}Q", packed.data, 1)
    array = np.frombuffer(packed.data, ["<f8", "<i8"][packed.code - 1], offset=1 + 8 * len(shape))
    array, axis = array.reshape(shape).copy(), random.randrange(len(shape))
    odd, way = random.choice([ODD_FLOATS, ODD_INTEGERS][packed.code - 1]), random.randrange(7)
    if way < 2 and array.size:
        array.flat[random.randrange(array.size)] = odd
    elif way < 3:
        array[...] = odd
    else:
        array = [
            array.repeat(2, axis),
            array.take(range(shape[axis] // 2), axis),
            np.flip(array, axis),
            array[None],
        ][way - 3]
    header = struct.pack(f"<B{array.ndim}Q", array.ndim, *array.shape)
    return msgpack.ExtType(packed.code, header + array.tobytes())
