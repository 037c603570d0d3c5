import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from praxis_contracts import wire

numeric = arrays.arrays(
    st.sampled_from(["?", "u1", "<i2", ">i4", "<u8", "<f2", ">f4", "<f8"]),
    arrays.array_shapes(min_dims=0, min_side=0, max_side=4),
)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(max_size=8) | numeric,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
    max_leaves=8,
)


def as_bytes(frames):
    return [frame if isinstance(frame, bytes) else frame.tobytes() for frame in frames]


@given(values)
def test_messages_survive(value):
    np.testing.assert_equal(wire.decode(as_bytes(wire.encode({"v": value}))), {"v": value})


def test_views_arrive_as_they_look_and_whole_arrays_are_not_copied():
    image = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    frames = wire.encode({"whole": image, "turned": image[::-1, ::-1]})
    assert np.shares_memory(frames[1], image)
    decoded = wire.decode(frames)
    assert np.shares_memory(decoded["whole"], image)
    np.testing.assert_array_equal(decoded["turned"], image[::-1, ::-1])


@given(values, st.data())
def test_a_corrupted_message_decodes_or_is_refused(value, data):
    header, *rest = as_bytes(wire.encode({"v": value}))
    at = data.draw(st.integers(0, len(header)))
    header = (
        header[:at] + data.draw(st.binary(max_size=6)) + header[at + data.draw(st.integers(0, 3)) :]
    )
    try:
        assert isinstance(wire.decode([header, *rest]), dict)
    except wire.WireError as error:
        assert str(error)


def array_header(dtype, shape):
    return msgpack.packb({"a": msgpack.ExtType(1, msgpack.packb([dtype, shape]))})


@pytest.mark.parametrize(
    "frames",
    [
        [array_header("|O", [1]), b"\0" * 8],
        [array_header("<f4", [3]), b"\0" * 8],
        [array_header("<f4", [-1]), b""],
        [array_header("<f4", [2**62, 2**62, 0]), b""],
        [array_header("<f4", [1])],
        [msgpack.packb({}), b"extra"],
        [msgpack.packb([1])],
        [b"\x91" * 100_000],
        [b"\xdd\xff\xff\xff\xff"],
        [b""],
    ],
)
def test_malformed_messages_are_refused(frames):
    with pytest.raises(wire.WireError):
        wire.decode(frames)


def test_objects_and_oversized_messages_are_not_sent():
    with pytest.raises(wire.WireError, match="numeric"):
        wire.encode({"a": np.array([object()])})
    with pytest.raises(wire.WireError, match="over the limit"):
        wire.encode({"a": np.zeros(wire.MAX_MESSAGE_BYTES, np.uint8)})
