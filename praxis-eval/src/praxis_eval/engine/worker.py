"""A worker process: one simulator, playing the chunks that the engine sends."""

import faulthandler
import json
import pkgutil
import sys
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from packaging.requirements import Requirement

from praxis_contracts import EXECUTED_ACTIONS, IMAGES, STATE, STEP, TASK, wire
from praxis_contracts.errors import ContractError, PraxisError, describe
from praxis_contracts.fingerprints import code_fingerprint
from praxis_contracts.lifeline import end_with_parent
from praxis_contracts.transport import Endpoint
from praxis_contracts.validation import check_actions, check_observation
from praxis_eval.drivers import Driver, Simulator
from praxis_eval.episodes import Episode

BUILD_SECONDS = 300.0
"""Allowed for building a scene, whatever the timeout for a step."""


class Worker:
    def __init__(self, job: dict[str, Any]) -> None:
        self._job = job
        self._timeout: float = job["timeout"]
        self._endpoint = Endpoint(
            job["address"], bind=False, keys=job["keys"] and Path(job["keys"])
        )
        self._endpoint.socket.sndhwm = 64
        self._simulator: Simulator | None = None
        self._task: str | None = None
        self._phase, self._renew_at = "start", 0.0

    def run(self) -> None:
        try:
            self._driver = load_driver(self._job)
            self._send("hello", **self._describe())
            while True:
                message = wire.decode(wire.receive(self._endpoint.socket))
                if message["op"] == "start":
                    self._start(message)
                else:
                    self._play(message["actions"])
        except Exception as error:
            traceback.print_exc()
            self._send("failed", error=describe(error))
            threading.Event().wait()  # The engine ends this process once it has read why.

    def _describe(self) -> dict[str, Any]:
        driver, tasks = self._driver, self._job["tasks"]
        names = [Requirement(pin).name for pin in driver.requirements if "==" in pin]
        versions = {name: metadata.version(name) for name in names} | dict(driver.inspect())
        if driver.checkout is not None:
            versions["checkout"] = driver.checkout.version()
        if not type(driver).__module__.startswith("praxis_eval."):  # Ours have protocols' versions.
            versions["driver"] = code_fingerprint(type(driver))
        for task in tasks:
            driver.require(task)
        self._contract = driver.contract(tasks[0])
        if other := next((t for t in tasks if driver.contract(t) != self._contract), None):
            raise PraxisError(f"{tasks[0]} and {other} have different contracts. Run them apart.")
        return {
            "contract": self._contract.to_dict(),
            "max_steps": {task: driver.max_steps(task) for task in tasks},
            "instructions": {task: driver.instruction(task) for task in tasks},
            "renderer": versions.pop("renderer", None),
            "versions": versions,
        }

    def _start(self, order: wire.Message) -> None:
        episode = Episode(**order["episode"])
        if self._simulator is None or self._task != episode.task:
            self._enter("build", max(self._timeout, BUILD_SECONDS))
            if self._simulator is not None:
                self._simulator.close()  # Two MuJoCo scenes in a process mix up their pictures.
            self._simulator, self._task = self._driver.open(episode.task), episode.task
        self._enter("reset", max(self._timeout, self._driver.reset_seconds))
        if order["screen"]:
            accepted = self._simulator.accepts(episode)
            self._send("done", success=accepted, instruction="", trace={"actions": np.zeros(0)})
            return
        self._order, self._scene = order, self._simulator
        self._trace: dict[str, list[Any]] = defaultdict(list)
        self._steps, self._over = 0, False
        self._success: bool | None = None
        self._instruction = self._first_instruction = self._scene.reset(episode)
        self._record()
        if not order["expert"]:
            self._ask(np.zeros((0, self._contract.action.dim), self._contract.action.dtype))
            return
        while not self._over:
            self._enter("step", self._timeout)
            self._step(check_actions(self._scene.expert()[None], self._contract.action)[0])
        self._finish()

    def _play(self, actions: np.ndarray) -> None:
        for action in actions:
            self._enter("step", self._timeout)
            self._step(action)
            if self._over:
                self._finish()
                return
        self._ask(actions)

    def _step(self, action: np.ndarray) -> None:
        reward, success, over, instruction = self._scene.step(action.copy())
        self._instruction = instruction or self._instruction
        self._steps += 1
        self._success = self._success if success is None else bool(success)
        self._over = bool(over) or self._steps >= self._order["max_steps"]
        self._trace["actions"].append(action)
        self._trace["rewards"].append(float(reward))
        self._trace["successes"].append(bool(success))
        self._record()

    def _record(self) -> None:
        state = np.array(self._scene.state(), np.float32)
        check_observation({TASK: self._instruction, STATE: state}, self._contract, ())
        self._trace["states"].append(state)
        for name, value in self._scene.objects().items():
            self._trace[f"objects.{name}"].append(np.array(value, np.float32))
        every = self._order["film_every"]
        if every and (self._steps % every == 0 or self._over):
            observation = self._observe(list(self._contract.cameras))
            self._send("frame", images={c: observation[IMAGES + c] for c in self._contract.cameras})

    def _observe(self, cameras: Sequence[str]) -> dict[str, Any]:
        observation = {TASK: self._instruction, STATE: self._trace["states"][-1]}
        if cameras:
            # The first picture of a scene also loads its meshes and compiles shaders.
            self._enter("render", self._timeout if self._steps else max(self._timeout, 60))
            images = self._scene.images(cameras)
            observation |= {
                IMAGES + c: np.array(images[c], order="C") for c in cameras if c in images
            }
        check_observation(observation, self._contract, cameras)
        return observation

    def _ask(self, executed: np.ndarray) -> None:
        observation = self._observe(self._order["cameras"])
        self._send(
            "ask", observation={**observation, STEP: self._steps, EXECUTED_ACTIONS: executed}
        )

    def _finish(self) -> None:
        if self._success is None:
            raise ContractError(
                "it never said whether the task was solved, so the episode cannot be scored. A "
                "Gymnasium environment says so in info['is_success'] or info['success']; if yours "
                "is silent on failure, pass --set silence=failure."
            )
        trace = {name: np.array(values) for name, values in self._trace.items()}
        self._send("done", success=self._success, instruction=self._first_instruction, trace=trace)

    def _enter(self, phase: str, seconds: float) -> None:
        """Tell the engine how long silence may last. Quick steps share one such notice."""
        now = time.monotonic()
        if phase != self._phase or now >= self._renew_at:
            shared = min(seconds / 10, 1.0)
            self._send("busy", phase=phase, seconds=seconds, grace=shared)
            self._phase, self._renew_at = phase, now + shared

    def _send(self, op: str, **fields: Any) -> None:
        self._renew_at = 0.0
        message = {"op": op, "worker": self._job["worker"], **fields}
        wire.send(self._endpoint.socket, wire.encode(message))


def load_driver(job: dict[str, Any]) -> Driver:
    kind = pkgutil.resolve_name(job["driver"])
    return kind(kind.settings_type.model_validate(job["settings"]), job["argument"])


def main() -> None:
    job = json.loads(sys.stdin.readline())
    if job.get("download"):
        try:
            load_driver(job).download()
        except Exception as error:
            sys.exit(describe(error))
        return
    faulthandler.enable()
    end_with_parent()
    Worker(job).run()
