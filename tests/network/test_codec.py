import re
import struct
import tracemalloc
from pathlib import Path

import msgpack
import numpy as np
import pytest

from protocol.codec import decode, encode
from protocol.envelope import FRAME_BYTES, Envelope, OtherVersion
from protocol.errors import ProtocolError
from protocol.messages.columns import Reason
from protocol.messages.status import Status
from protocol.messages.top import Candidates, Explanation, Explanations, Fetch, Offer, Rows
from site_node.daemon.session import REQUESTS


def array(code, shape, data=b""):
    return msgpack.ExtType(code, struct.pack(f"<B{len(shape)}Q", len(shape), *shape) + data)


def test_arrays_travel_as_raw_bytes():
    keys = array(2, [2], struct.pack("<2q", 7, -1))
    assert encode(Fetch(keys=np.array([7, -1]))) == msgpack.packb({"keys": keys})
    assert decode(msgpack.packb({"keys": keys}), Fetch).keys.tolist() == [7, -1]


def test_the_largest_honest_structure_decodes():
    reasons = (Reason(column="pulse", value=1.0, usual="x", share=0.3),) * 3
    reply = Explanations(rows=(Explanation(row=1, id="a", local_weight=1.0, reasons=reasons),) * 10_000)
    assert decode(encode(reply), Explanations) == reply


def test_no_rows_of_many_features_decode():
    empty = Candidates(keys=np.empty(0, np.int64), points=np.empty((0, 10_000)), reaches=np.empty(0))
    assert decode(encode(Rows(candidates=empty)), Rows).candidates.points.shape == (0, 10_000)


@pytest.mark.parametrize(
    "keys",
    [
        array(2, [3], bytes(16)),
        array(2, [1 << 60]),
        array(2, [1 << 40, 0]),
        array(2, [1] * 200, bytes(8)),
        array(1, [1], bytes(8)),
        array(9, [1], bytes(8)),
        msgpack.ExtType(2, b""),
        msgpack.Timestamp(1),
        [1, 2],
    ],
)
def test_a_wrong_array_is_refused(keys):
    with pytest.raises(ProtocolError):
        decode(msgpack.packb({"keys": keys}), Fetch)


def test_nan_is_refused_though_msgpack_passes_it():
    offer = {"candidates": None, "lower_bound": 1.0, "lower_key": 0, "count": 1}
    assert decode(msgpack.packb(offer), Offer).count == 1
    with pytest.raises(ProtocolError, match="lower_bound"):
        decode(msgpack.packb(offer | {"lower_bound": float("nan")}), Offer)


_LIST = b"\xdc" + struct.pack(">H", 20_000)
BOMBS = {
    "empty maps": b"\xdc\x00\xc8" + (_LIST + b"\x80" * 20_000) * 200,
    "lists that never end": (_LIST + b"\xe0" * 19_999) * 200,
    "announced, not sent": _LIST * 1000,
    "deep": b"\x91" * 4_000_000,
    "wrong values": msgpack.packb({"rows": [{"reasons": [{}] * 20_000}] * 3}),
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_a_small_message_cannot_take_much_memory(bomb):
    tracemalloc.start()
    try:
        with pytest.raises(ProtocolError):
            decode(BOMBS[bomb], Explanations)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_an_envelope_is_laid_out_as_the_specification_says():
    body = bytes(FRAME_BYTES + 1)
    frames = Envelope(b"j" * 16, 258, "Fetch", body).to_frames()
    assert frames == [b"farflung\x02\x00" + b"j" * 16 + b"\x02\x01\x00\x00Fetch", bytes(65_536), b"\x00"]
    assert Envelope.from_frames(frames) == Envelope(b"j" * 16, 258, "Fetch", body)
    assert Envelope.from_frames(frames).size == sum(map(len, frames))
    with pytest.raises(OtherVersion, match="version 1"):
        Envelope.from_frames([b"farflung\x01\x00"])


def test_the_specification_lists_exactly_the_requests_that_a_site_answers():
    text = (Path(__file__).parents[2] / "docs/protocol.md").read_text()
    answered = {(name, kind.reply_type.__name__) for name, kind in (REQUESTS | {"Status": Status}).items()}
    assert set(re.findall(r"`(\w+)` → `(\w+)`", text)) == answered
