"""A policy that forwards each call to a policy server."""

from __future__ import annotations

import contextlib
import itertools
import math
import time
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import zmq

from praxis_contracts import wire
from praxis_contracts.errors import ContractError, PolicyError, ServerUnreachable
from praxis_contracts.loading import CodeIdentity
from praxis_contracts.policy import Observation
from praxis_contracts.specs import ActionSpec, Contract, PolicySpec
from praxis_contracts.transport import Endpoint


class RemotePolicy:
    """Every call returns or raises within `timeout` seconds, and never takes a late reply.

    The evaluator calls `open` for you. To drive it yourself, pass the `contract`.
    """

    def __init__(
        self,
        address: str,
        contract: Contract | None = None,
        *,
        timeout: float = 60.0,
        keys: Path | str | None = None,
    ) -> None:
        self.address = address
        self.timeout = timeout
        self._ids = itertools.count()
        self._action_spec: ActionSpec | None = None
        self._extras: dict[str, np.ndarray] = {}
        endpoint = Endpoint(address, bind=False, keys=None if keys is None else Path(keys))
        self._socket = endpoint.socket
        self._close = weakref.finalize(self, endpoint.close)
        hello = self._call("hello", version=wire.VERSION)
        self.identity = (CodeIdentity if hello.get("by_code") else str)(hello["identity"])
        self.spec = PolicySpec(**hello["spec"])
        if contract is not None:
            self.open(contract)

    def open(self, contract: Contract, batch_size: int | None = None) -> None:
        """Have the server check `contract`, and never batch our episodes beyond `batch_size`."""
        hello = self._call(
            "hello", version=wire.VERSION, contract=contract.to_dict(), batch_size=batch_size
        )
        if hello["identity"] != self.identity:
            raise ServerUnreachable(f"{self.address} now serves another policy. Connect anew.")
        self._action_spec = contract.action

    def reset(self, episode_ids: Sequence[str]) -> None:
        if self._action_spec is None:
            raise ContractError("give RemotePolicy a contract, or call open(contract) first.")
        self._call("reset", episode_ids=list(episode_ids))

    def act(
        self,
        observations: Sequence[Observation],
        *,
        action_spec: ActionSpec,
        episode_ids: Sequence[str],
    ) -> np.ndarray:
        if action_spec != self._action_spec:
            raise ContractError("this action spec is not the one of the contract given to open().")
        reply = self._call("act", observations=list(observations), episode_ids=list(episode_ids))
        self._extras = reply["extras"]
        self._extras["server_seconds"] = np.full(len(observations), reply["seconds"])
        return reply["actions"]

    def extras(self) -> dict[str, np.ndarray]:
        return self._extras

    def end(self, episode_ids: Sequence[str]) -> None:
        """Does not wait: if the notice is lost, the server frees the state when we leave."""
        self._send("end", {"episode_ids": list(episode_ids)})

    def close(self) -> None:
        self._close()

    def __enter__(self) -> RemotePolicy:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _send(self, op: str, fields: wire.Message) -> int:
        request_id = next(self._ids)
        frames = wire.encode({"id": request_id, "op": op, **fields})
        with contextlib.suppress(zmq.Again):  # A full queue ends as an unanswered call.
            wire.send(self._socket, frames, int(zmq.NOBLOCK))
        return request_id

    def _call(self, op: str, **fields: object) -> wire.Message:
        deadline = time.monotonic() + self.timeout
        request_id = self._send(op, fields)
        while (left := deadline - time.monotonic()) > 0:
            self._socket.setsockopt(zmq.RCVTIMEO, min(math.ceil(left * 1000), 2**31 - 1))
            try:
                reply = wire.decode(wire.receive(self._socket))
            except zmq.Again:
                continue
            if reply.get("id") != request_id:
                continue
            if "error" not in reply:
                return reply
            message = f"the policy server at {self.address}: {reply['error']}"
            if reply["kind"] == "session":
                raise ServerUnreachable(f"{message}. Run the same command again to resume.")
            if reply["kind"] == "contract":
                raise ContractError(message)
            raise PolicyError(message, shared=reply["kind"] == "shared")
        raise ServerUnreachable(
            f"the policy server at {self.address} did not answer `{op}` within {self.timeout:g} s. "
            "Check that it is running and that both sides use the same --keys, or raise --timeout."
        )
