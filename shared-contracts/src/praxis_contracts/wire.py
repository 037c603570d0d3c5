"""The wire format: a msgpack header frame, then one raw frame for each array.

In the header an array is extension type 1, holding the msgpack list [dtype, shape]. Arrays take the
following frames in the order in which they appear. Only numbers can travel in them, so decoding
never runs code.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgpack
import numpy as np
import zmq

from praxis_contracts.errors import PraxisError

VERSION = 1
MAX_MESSAGE_BYTES = 256 * 2**20
MAX_HEADER_BYTES = 4 * 2**20
MAX_ARRAYS = 16384
MAX_ARRAY_RANK = 8

_ARRAY = 1
_DTYPES = {
    dtype.str: dtype
    for code in ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
    for dtype in [np.dtype(f"<{code}")]
}
_MORE = int(zmq.SNDMORE)  # A plain int: arithmetic on the enum costs as much as a send.

Message = dict[str, Any]


class WireError(PraxisError):
    """A message cannot be sent or understood."""


def encode(message: Mapping[str, Any]) -> list[Any]:
    """A message's frames. Contiguous arrays are not copied."""
    arrays: list[np.ndarray] = []

    def extend(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, np.ndarray):
            value = np.asarray(value, value.dtype.newbyteorder("<"), order="C")
            if value.dtype.str not in _DTYPES:
                raise WireError(f"an array of {value.dtype} cannot be sent; use a numeric dtype.")
            arrays.append(value)
            return msgpack.ExtType(_ARRAY, msgpack.packb((value.dtype.str, value.shape)))
        if isinstance(value, Mapping):
            return dict(value)
        raise WireError(f"a {type(value).__name__} cannot be sent; use arrays and plain values.")

    header = msgpack.packb(message, default=extend)
    _check_size(len(header), [array.nbytes for array in arrays])
    return [header, *arrays]


def decode(frames: Sequence[Any]) -> Message:
    """The message in `frames`. Its arrays share the frames' memory."""
    header, *buffers = (memoryview(frame) for frame in frames)
    _check_size(header.nbytes, [buffer.nbytes for buffer in buffers])
    remaining = buffers[::-1]

    def array(code: int, data: bytes) -> np.ndarray:
        name, shape = msgpack.unpackb(data)
        if code != _ARRAY or name not in _DTYPES:
            raise WireError(f"an array's dtype must be one of {list(_DTYPES)}, not {name!r:.40}.")
        if len(shape) > MAX_ARRAY_RANK or not all(type(n) is int and n >= 0 for n in shape):
            raise WireError(f"{shape!r:.80} is not a shape of at most {MAX_ARRAY_RANK} axes.")
        size = math.prod(shape) * _DTYPES[name].itemsize
        if not remaining or remaining[-1].nbytes != size:
            raise WireError(f"a {name} array of shape {shape} needs a frame of {size} bytes.")
        return np.frombuffer(remaining.pop(), _DTYPES[name]).reshape(shape)

    try:
        message = msgpack.unpackb(header, ext_hook=array)
    except (ValueError, TypeError, OverflowError, msgpack.UnpackException) as error:
        raise WireError(f"the header is not a valid message ({error!r:.200}).") from error
    if not isinstance(message, dict) or remaining:
        raise WireError("a message is one msgpack map, then exactly one frame for each array.")
    return message


def _check_size(header: int, arrays: Sequence[int]) -> None:
    for what, size, limit in (
        ("bytes", header + sum(arrays), MAX_MESSAGE_BYTES),
        ("header bytes", header, MAX_HEADER_BYTES),
        ("arrays", len(arrays), MAX_ARRAYS),
    ):
        if size > limit:
            raise WireError(
                f"the message has {size} {what}, over the limit of {limit}. "
                "Use a smaller --batch-size or smaller images."
            )


def send(socket: zmq.Socket, frames: Sequence[Any], flags: int = 0) -> None:
    """Send frames without copying large ones, which must not change until they are answered."""
    for frame in frames[:-1]:
        socket.send(frame, flags | _MORE, copy=False)
    socket.send(frames[-1], flags, copy=False)


def receive(socket: zmq.Socket, flags: int = 0) -> list[zmq.Frame]:
    frames = [socket.recv(flags, copy=False)]
    while frames[-1].more:
        frames.append(socket.recv(copy=False))
    return frames
