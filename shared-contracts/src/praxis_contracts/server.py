"""Serve any policy to any number of evaluators."""

import contextlib
import itertools
import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import zmq

from praxis_contracts import wire
from praxis_contracts.errors import ContractError, describe
from praxis_contracts.loading import CodeIdentity, identity_of
from praxis_contracts.policy import Observation, Policy, client_episode_id, end_episodes, prepare
from praxis_contracts.specs import Contract
from praxis_contracts.transport import DEFAULT_ADDRESS, Endpoint
from praxis_contracts.validation import check_observation, check_policy, query, spec_of

logger = logging.getLogger(__name__)

MAX_OPEN_EPISODES = 4096
"""For each client."""
_MAX_WAITING = 64
_PROBE_SECONDS = 1.0
_NO_WAIT = int(zmq.NOBLOCK)


@dataclass
class _Client:
    number: int
    contract: Contract
    batch_size: int | None
    """The most rows in any policy call that holds this client's episodes."""
    episodes: set[str] = field(default_factory=set)


@dataclass
class _Act:
    peer: bytes
    id: int
    client: _Client
    observations: list[Observation]
    episode_ids: list[str]


class PolicyServer:
    """Requests that arrive while the policy is busy are answered together by its next call."""

    def __init__(
        self,
        policy: Policy,
        bind: str = DEFAULT_ADDRESS,
        *,
        keys: Path | str | None = None,
        batch_size: int = 64,
        identity: str | None = None,
    ) -> None:
        prepare(policy)
        self._policy = policy
        self._spec = spec_of(policy)
        self._identity = identity or identity_of(policy)
        self._batch_size = batch_size
        self._clients: dict[bytes, _Client] = {}
        self._numbers = itertools.count(1)
        self._waiting: list[_Act] = []
        self._stopped = threading.Event()
        self._endpoint = Endpoint(bind, bind=True, keys=None if keys is None else Path(keys))
        self._socket = self._endpoint.socket
        self._socket.rcvtimeo = 100
        self.address = self._endpoint.address

    def serve_forever(self) -> None:
        """Serve until `stop` or an interrupt, then free every episode and the socket."""
        next_probe = 0.0
        try:
            while not self._stopped.is_set():
                self._gather()
                self._answer_waiting()
                if (now := time.monotonic()) > next_probe:
                    next_probe = now + _PROBE_SECONDS
                    for peer in list(self._clients):
                        self._send(peer, {})  # Sending is how ZeroMQ reveals that a peer is gone.
        finally:
            for peer in list(self._clients):
                self._forget(peer)
            self._endpoint.close()

    def stop(self) -> None:
        """Safe to call from another thread."""
        self._stopped.set()

    def _gather(self) -> None:
        with contextlib.suppress(zmq.Again):
            for received in range(_MAX_WAITING):
                peer, *frames = wire.receive(self._socket, _NO_WAIT if received else 0)
                self._handle(peer.bytes, frames)
                if len(self._waiting) >= len(self._clients):
                    return

    def _handle(self, peer: bytes, frames: Sequence[zmq.Frame]) -> None:
        request_id = None
        try:
            message = wire.decode(frames)
            request_id = _field(message, "id", int)
            if peer not in self._clients and message.get("op") != "hello":
                lost = "it was restarted or the connection broke, so its episodes' state is lost"
                self._send(peer, {"id": request_id, "error": lost, "kind": "session"})
            elif (reply := self._dispatch(peer, request_id, message)) is not None:
                self._send(peer, {"id": request_id, **reply})
        except Exception as error:  # Whatever one client sends, the others must still be served.
            self._refuse(peer, request_id, error)

    def _dispatch(self, peer: bytes, request_id: int, message: wire.Message) -> wire.Message | None:
        op = _field(message, "op", str)
        if op == "hello":
            return self._hello(peer, message)
        if op not in ("reset", "act", "end"):
            raise wire.WireError(f"unknown op {op!r:.40}; use hello, reset, act or end.")
        client = self._clients[peer]
        names = _field(message, "episode_ids", list)
        if not all(isinstance(name, str) for name in names) or len(set(names)) != len(names):
            raise wire.WireError("episode_ids must be distinct strings.")
        ids = [client_episode_id(name, client.number) for name in names]
        if op != "act" or any(act.peer == peer for act in self._waiting):
            self._answer_waiting()  # One client's requests take effect in the order sent.
        if op == "reset":
            if len(client.episodes.union(ids)) > MAX_OPEN_EPISODES:
                raise ContractError(f"over {MAX_OPEN_EPISODES} open episodes; end finished ones.")
            client.episodes.update(ids)
            self._policy.reset(ids)
            return {}
        if op == "end":
            ended = [name for name in ids if name in client.episodes]
            client.episodes.difference_update(ended)
            end_episodes(self._policy, ended)
            return {}
        observations = _field(message, "observations", list)
        if not ids or len(observations) != len(ids) or not client.episodes.issuperset(ids):
            raise ContractError("act needs one observation for each episode, after its reset.")
        for observation in observations:
            check_observation(observation, client.contract, self._spec.cameras)
        self._waiting.append(_Act(peer, request_id, client, observations, ids))
        return None

    def _hello(self, peer: bytes, message: wire.Message) -> wire.Message:
        if (version := _field(message, "version", int)) != wire.VERSION:
            raise ContractError(
                f"the server speaks wire version {wire.VERSION} and the client {version}. "
                "Install the same release of praxis-contracts on both sides."
            )
        if message.get("contract") is not None:
            contract = Contract.from_dict(message["contract"])
            check_policy(self._spec, contract)
            limit = message.get("batch_size") and _field(message, "batch_size", int)
            self._answer_waiting()
            self._forget(peer)
            self._clients[peer] = _Client(next(self._numbers), contract, limit)
        return {
            "version": wire.VERSION,
            "identity": self._identity,
            "by_code": isinstance(self._identity, CodeIdentity),
            "spec": self._spec.to_dict(),
        }

    def _answer_waiting(self) -> None:
        while self._waiting:
            batch = [self._waiting.pop(0)]
            for act in list(self._waiting):
                joined = [*batch, act]
                limit = min(self._batch_size, *(a.client.batch_size or 2**31 for a in joined))
                if (
                    sum(len(a.episode_ids) for a in joined) <= limit
                    and act.client.contract == batch[0].client.contract
                ):
                    batch = joined
                    self._waiting = [other for other in self._waiting if other is not act]
            self._answer(batch)

    def _answer(self, batch: list[_Act]) -> None:
        started = time.perf_counter()
        try:
            chunks, extras = query(
                self._policy,
                [observation for act in batch for observation in act.observations],
                batch[0].client.contract.action,
                [name for act in batch for name in act.episode_ids],
            )
        except Exception as error:
            for act in batch:
                self._refuse(act.peer, act.id, error, shared=len(batch) > 1)
                if len(batch) > 1:
                    act.client.batch_size = 1  # So that the next failure has one owner.
            return
        seconds = time.perf_counter() - started
        start = 0
        for act in batch:
            rows = slice(start, start := start + len(act.episode_ids))
            own = {name: value[rows] for name, value in extras.items()}
            reply = {"id": act.id, "actions": chunks[rows], "extras": own, "seconds": seconds}
            try:
                self._send(act.peer, reply)
            except wire.WireError as error:
                self._refuse(act.peer, act.id, error)

    def _refuse(
        self, peer: bytes, request_id: int | None, error: Exception, *, shared: bool = False
    ) -> None:
        refused = isinstance(error, ContractError | wire.WireError)
        text = describe(error)[:2000].encode(errors="replace").decode()
        logger.warning("refused a request: %s", text, exc_info=None if refused else error)
        kind = "shared" if shared else "contract" if refused else "policy"
        self._send(peer, {"id": request_id, "error": text, "kind": kind})

    def _send(self, peer: bytes, message: wire.Message) -> None:
        try:
            wire.send(self._socket, [peer, *wire.encode(message)], _NO_WAIT)
        except zmq.ZMQError:  # The peer is gone, or has stopped reading.
            self._forget(peer)

    def _forget(self, peer: bytes) -> None:
        if (client := self._clients.pop(peer, None)) is not None:
            self._waiting = [act for act in self._waiting if act.client is not client]
            try:
                end_episodes(self._policy, sorted(client.episodes))
            except Exception:
                logger.exception("the policy failed to end a departed client's episodes")


def _field(message: wire.Message, key: str, kind: type) -> Any:
    if type(message.get(key)) is not kind:
        raise wire.WireError(f"the message needs {key!r}, of type {kind.__name__}.")
    return message[key]


def serve(
    policy: Policy,
    bind: str = DEFAULT_ADDRESS,
    *,
    keys: Path | str | None = None,
    batch_size: int = 64,
    identity: str | None = None,
) -> None:
    """Print the address, and serve `policy` there until interrupted."""
    server = PolicyServer(policy, bind, keys=keys, batch_size=batch_size, identity=identity)
    print(f"Serving on {server.address}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()
