"""`openpi:ws://HOST:PORT`: a policy behind an openpi server. By default it speaks LIBERO's keys."""

import contextlib
from collections.abc import Sequence
from typing import Any

import msgpack
import numpy as np
from PIL import Image

from praxis_contracts import (
    IMAGES,
    STATE,
    TASK,
    ActionSpec,
    Observation,
    PolicyError,
    PolicySpec,
    PraxisError,
    ServerUnreachable,
)
from praxis_contracts.errors import describe
from praxis_contracts.fingerprints import fingerprint
from praxis_contracts.wire import MAX_MESSAGE_BYTES
from praxis_eval.adapters.options import Options

_LIBERO_CAMERAS = {"observation/image": "image", "observation/wrist_image": "image2"}
_DEFAULTS = {"convention": "libero-delta-pose-close", "state": "observation/state", "size": "224"}


class OpenPiPolicy:
    """The server keeps no episodes and seeds its own noise, so its rollouts do not repeat."""

    def __init__(self, reference: str, timeout: float = 60.0) -> None:
        options = Options.of(reference, [*_DEFAULTS, "name"])
        values = _DEFAULTS | options.values
        if not (values["size"].isdecimal() and 1 <= int(values["size"]) <= 4096):
            raise PraxisError(f"size is an image's side in pixels, not {values['size']!r}.")
        self._address, self._timeout = options.target, timeout
        self._cameras, self._state = options.cameras or _LIBERO_CAMERAS, values["state"]
        self._size = int(values["size"])
        self.spec = PolicySpec(tuple(self._cameras.values()), convention=values["convention"])
        self._socket: Any = None
        self._open = contextlib.ExitStack()
        self._connect()
        # The server does not say which weights it has, so only the user can name them.
        name = values.get("name")
        self.identity = name and f"openpi:{name}@{fingerprint([values, self._cameras])}"

    def _connect(self) -> None:
        from websockets.exceptions import WebSocketException
        from websockets.sync.client import connect

        limits = {"open_timeout": self._timeout, "close_timeout": 1, "max_size": MAX_MESSAGE_BYTES}
        options: Any = limits | dict.fromkeys(("compression", "proxy", "ping_interval"))
        try:
            self._socket = self._open.enter_context(connect(self._address, **options))
            self._socket.recv(self._timeout)  # Its metadata.
        except (OSError, ValueError, WebSocketException) as error:
            self.close()
            raise ServerUnreachable(
                f"no openpi server answers at {self._address} ({describe(error)}). Start it, and "
                "write its address as openpi:ws://HOST:PORT."
            ) from error

    def close(self) -> None:
        self._socket = None
        self._open.close()

    def reset(self, episode_ids: Sequence[str]) -> None:
        pass

    def act(
        self,
        observations: Sequence[Observation],
        *,
        action_spec: ActionSpec,
        episode_ids: Sequence[str],
    ) -> np.ndarray:
        return np.stack([self._infer(observation) for observation in observations])

    def _infer(self, observation: Observation) -> np.ndarray:
        from websockets.exceptions import ConnectionClosed

        request = {"prompt": observation[TASK], self._state: observation[STATE]}
        for key, camera in self._cameras.items():
            request[key] = _padded(observation[IMAGES + camera], self._size)
        if self._socket is None:
            self._connect()
        try:
            self._socket.send(msgpack.packb(request, default=_pack))
            if isinstance(reply := self._socket.recv(self._timeout), str):
                raise PolicyError(f"the openpi server failed: {reply[-1000:]}")
        except BaseException as error:
            self.close()  # Replies have no id, so a late one would pass for the next.
            if isinstance(error, OSError | ConnectionClosed):
                raise ServerUnreachable(
                    f"the openpi server at {self._address} stopped answering ({describe(error)}). "
                    "Restart it, or raise --timeout."
                ) from error
            raise
        packed = msgpack.unpackb(reply)["actions"]
        return np.frombuffer(packed[b"data"], packed[b"dtype"]).reshape(packed[b"shape"])


def _pack(array: np.ndarray) -> dict[bytes, Any]:
    about = {b"__ndarray__": True, b"dtype": array.dtype.str, b"shape": array.shape}
    return {**about, b"data": array.tobytes()}


def _padded(image: np.ndarray, size: int) -> np.ndarray:
    """Scaled to fit a black square, at its centre."""
    height, width = (int(side / (max(image.shape[:2]) / size)) for side in image.shape[:2])
    square = Image.new("RGB", (size, size))
    scaled = Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR)
    square.paste(scaled, ((size - width) // 2, (size - height) // 2))
    return np.asarray(square)


def load(reference: str, config: Any) -> OpenPiPolicy:
    return OpenPiPolicy(reference, config.timeout)
