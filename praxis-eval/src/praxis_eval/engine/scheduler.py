"""Hands episodes to workers, and batches their questions for the policy."""

from __future__ import annotations

import contextlib
import logging
import os
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from praxis_contracts import (
    STEP,
    Contract,
    ContractError,
    Policy,
    PraxisError,
    ServerUnreachable,
    wire,
)
from praxis_contracts.errors import describe
from praxis_contracts.policy import end_episodes
from praxis_contracts.validation import check_policy, query, spec_of
from praxis_eval.benchmark import Benchmark
from praxis_eval.engine import ray_host
from praxis_eval.engine.deadline import deadline
from praxis_eval.engine.hosts import LocalHost
from praxis_eval.engine.pool import Pool, Process
from praxis_eval.engine.rollout import Outcome, Playback, Rollout
from praxis_eval.episodes import Episode
from praxis_eval.policies import CONNECTED

logger = logging.getLogger(__name__)


def default_workers(on: str = "local") -> int:
    if on != "local":
        return max(ray_host.cores(on), 1)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 16)


class Engine:
    """Starts its workers at once, so that they load while the caller loads a policy."""

    def __init__(
        self,
        benchmark: Benchmark,
        tasks: Sequence[str],
        workers: int,
        timeout: float = 60.0,
        on: str = "local",
    ) -> None:
        host = LocalHost(benchmark) if on == "local" else ray_host.RayHost(benchmark, on)
        self._benchmark = benchmark
        self._workers = workers
        self._timeout = timeout
        self._description: dict[str, Any] = {}
        self._pending: dict[str, deque[Rollout]] = {}
        self._active: dict[Process, Rollout] = {}
        self._pool = Pool(host, tasks, timeout)
        for _ in range(workers):
            self._pool.spawn()

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.close()

    def describe(self) -> dict[str, Any]:
        """The `contract`, `max_steps`, `instructions`, `renderer` and `versions` in the workers."""
        while not self._description:
            if not self._pool.processes:
                self._pool.spawn()
            for process, message in self._pool.events():
                self._handle(process, message)
        return self._description

    @property
    def contract(self) -> Contract:
        return Contract.from_dict(self.describe()["contract"])

    def play(
        self, episodes: Sequence[Episode], policy: Policy | None, playback: Playback
    ) -> Generator[Outcome, None, None]:
        """Each episode's outcome as it ends. A policy of None is the driver's expert."""
        self._policy, self._playback, self._contract = policy, playback, self.contract
        spec = spec_of(policy)
        check_policy(spec, self._contract)
        self._cameras = list(self._contract.cameras if spec.cameras is None else spec.cameras)
        for episode in episodes:
            self._pending.setdefault(episode.task, deque()).append(Rollout(episode))
        try:
            while self._pending or self._active:
                yield from self._assign()
                idle = not any(rollout.observation for rollout in self._active.values())
                for process, message in self._pool.events(wait=idle):
                    if outcome := self._handle(process, message):
                        yield outcome
                yield from self._answer()
        finally:
            for process in list(self._active):
                self._release(process)
            self._pending.clear()

    def _assign(self) -> Iterator[Outcome]:
        while self._pending and len(self._pool.processes) < self._workers:
            self._pool.spawn()
        for process in list(self._pool.processes.values()):
            if not self._pending or process.peer is None or process in self._active:
                continue
            if process.task not in self._pending:  # Building a scene is slow: change it rarely.
                crews = Counter(other.task for other in self._pool.processes.values())
                free = next((task for task in self._pending if not crews[task]), None)
                process.task = free or max(
                    self._pending, key=lambda task: len(self._pending[task]) / crews[task]
                )
            queue = self._pending[process.task]
            rollout = self._active[process] = queue.popleft()
            if not queue:
                del self._pending[process.task]
            try:
                if self._policy is not None:
                    with self._deadline():
                        self._policy.reset([rollout.episode.id])
            except ServerUnreachable:
                raise
            except Exception as error:
                yield self._release(process).fail(f"the policy's reset failed: {describe(error)}")
                continue
            order = {
                "op": "start",
                "episode": asdict(rollout.episode),
                "max_steps": self._playback.max_steps or self.describe()["max_steps"][process.task],
                "cameras": self._cameras,
                "expert": self._policy is None,
                "film_every": self._playback.film_every,
                "screen": self._playback.screen,
            }
            self._pool.send(process, order)

    def _handle(self, process: Process, message: wire.Message) -> Outcome | None:
        op = message.pop("op")
        if op == "hello":
            if self._description not in ({}, message):
                raise PraxisError(
                    "workers have different simulators or renderers: the installation changed "
                    "during the run, or differs between nodes. Make them alike, and run again."
                )
            self._description = message
        elif op == "ask":
            rollout = self._active[process]
            rollout.observation, rollout.step = message["observation"], message["observation"][STEP]
        elif op == "frame":
            self._active[process].frames.append(message["images"])
        elif op == "done":
            return self._release(process).finish(**message)
        elif process in self._active:
            rollout = self._release(process)
            if rollout.retried_after is not None:
                return rollout.fail(message["error"])
            logger.warning("retrying %s, because %s", rollout.episode.id, message["error"])
            self._again(Rollout(rollout.episode, message["error"], rollout.alone))
        elif message["fatal"]:
            raise PraxisError(f"{self._benchmark.name} cannot start: {message['error']}")
        return None

    def _answer(self) -> Iterator[Outcome]:
        ready = [process for process, rollout in self._active.items() if rollout.observation]
        if not ready or self._policy is None:
            return
        together = [process for process in ready if not self._active[process].alone]
        size = self._playback.batch_size or len(ready)
        batches = [together[i : i + size] for i in range(0, len(together), size)]
        for batch in batches + [[process] for process in ready if process not in together]:
            yield from self._ask(self._policy, batch)

    def _ask(self, policy: Policy, batch: list[Process]) -> Iterator[Outcome]:
        rollouts = [self._active[process] for process in batch]
        observations = [rollout.observation or {} for rollout in rollouts]
        ids = [rollout.episode.id for rollout in rollouts]
        started = time.perf_counter()
        try:
            with self._deadline():
                chunks, extras = query(policy, observations, self._contract.action, ids)
        except ServerUnreachable:
            raise
        except Exception as error:
            for rollout in map(self._release, batch):
                if len(batch) > 1 or (getattr(error, "shared", False) and not rollout.alone):
                    # The failed call may have advanced its state, so the episode starts over.
                    self._again(Rollout(rollout.episode, rollout.retried_after, alone=True))
                else:
                    logger.debug("the policy's traceback", exc_info=error)
                    yield rollout.fail(
                        f"the policy failed at step {rollout.step}: {describe(error)}"
                    )
            return
        timing = {"latencies": time.perf_counter() - started, "batch_sizes": len(batch)}
        for row, (process, rollout) in enumerate(zip(batch, rollouts, strict=True)):
            own = timing | {f"extras.{name}": value[row] for name, value in extras.items()}
            rollout.observation = None
            try:
                actions = rollout.accept(chunks[row], own, self._contract.action, self._playback)
            except ContractError as error:
                yield self._release(process).fail(f"in the reply at step {rollout.step}, {error}")
            else:
                self._pool.send(process, {"op": "play", "actions": actions})

    def _deadline(self) -> contextlib.AbstractContextManager[None]:
        remote = isinstance(self._policy, CONNECTED)  # It keeps its own.
        return contextlib.nullcontext() if remote else deadline(self._timeout)

    def _again(self, rollout: Rollout) -> None:
        self._pending.setdefault(rollout.episode.task, deque()).appendleft(rollout)

    def _release(self, process: Process) -> Rollout:
        rollout = self._active.pop(process)
        if self._policy is not None:
            try:
                with self._deadline():
                    end_episodes(self._policy, [rollout.episode.id])
            except Exception as error:  # The outcome is already fixed, and must not be lost.
                logger.warning("the policy's `end` failed: %s", describe(error))
        return rollout
