"""Serve a policy to vla-eval's benchmarks."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from vla_eval import specs
from vla_eval.model_servers.predict import PredictModelServer
from vla_eval.model_servers.serve import serve as listen

from praxis_contracts import IMAGES, STATE, TASK, ActionSpec, ContractError, Policy, PraxisError
from praxis_contracts.errors import choose
from praxis_contracts.playback import Stepper
from praxis_contracts.policy import prepare
from praxis_contracts.transport import is_loopback
from praxis_contracts.validation import spec_of

_LIBERO = "libero-delta-pose-close"
_LIBERO_CAMERAS = {"image": "agentview", "image2": "wrist"}


class PraxisServer(PredictModelServer):
    def __init__(self, policy: Policy, cameras: Mapping[str, str], execute: int | None) -> None:
        super().__init__()
        self._policy, self._execute, spec = policy, execute, spec_of(policy)
        if spec.action_dim is None or spec.cameras is None:
            raise PraxisError("give the policy a `spec` with its cameras and its action_dim.")
        self._libero = spec.convention == _LIBERO
        usual = _LIBERO_CAMERAS if self._libero else {}
        names = usual | {choose("camera", own, spec.cameras): new for own, new in cameras.items()}
        self._cameras = {own: names.get(own, own) for own in spec.cameras}
        self._action = ActionSpec([spec.action_dim], convention=spec.convention or "unspecified")
        self._steppers: dict[str, Stepper] = {}

    def get_observation_params(self) -> dict[str, Any]:
        wanted = ("send_wrist_image", "send_state", "quat_no_antipodal")
        return dict.fromkeys(wanted if self._libero else (), True)

    def get_action_spec(self) -> dict[str, Any]:
        parts = specs.POSITION_DELTA, specs.ROTATION_AA, specs.GRIPPER_CLOSE_POS
        return {part.name: part for part in parts if self._libero}

    def get_observation_spec(self) -> dict[str, Any]:
        return dict.fromkeys(self._cameras.values(), specs.IMAGE_RGB)

    async def on_episode_start(self, config: dict[str, Any], ctx: Any) -> None:
        await self.on_episode_end({}, ctx)
        # Its episode ids are random. The task and the episode's number seed noise repeatably.
        name = json.dumps(config.get("task"), sort_keys=True)
        async with self._predict_lock:
            self._steppers[ctx.session_id] = Stepper(
                self._policy, self._action, [name], self._execute
            )

    async def on_episode_end(self, result: dict[str, Any], ctx: Any) -> None:
        async with self._predict_lock:
            if stepper := self._steppers.pop(ctx.session_id, None):
                stepper.close()

    def predict(self, obs: dict[str, Any], ctx: Any) -> dict[str, Any]:
        return {"actions": self._steppers[ctx.session_id].step(lambda: [self._convert(obs)])[0]}

    def _convert(self, obs: dict[str, Any]) -> dict[str, Any]:
        images = obs.get("images", {})
        if lacking := [own for own, theirs in self._cameras.items() if theirs not in images]:
            raise ContractError(
                f"the policy needs the camera {lacking[0]!r}, and the benchmark has "
                f"{list(images)}. Serve it with --camera {lacking[0]}=NAME."
            )
        state = np.asarray(obs.get("states", obs.get("state", ())), np.float32)
        seen = {IMAGES + own: np.asarray(images[theirs]) for own, theirs in self._cameras.items()}
        return {**seen, STATE: state, TASK: obs["task_description"]}


def serve(policy: Policy, bind: str, cameras: Mapping[str, str], execute: int | None) -> None:
    address = urlsplit(bind.replace("//localhost:", "//127.0.0.1:"))
    if not is_loopback(address.geturl()) or not address.netloc.rpartition(":")[2].isdecimal():
        raise PraxisError(
            "vla-eval's server admits anyone, so it listens on loopback alone. Use --bind "
            "ws://127.0.0.1:PORT, and an SSH tunnel to reach it from elsewhere."
        )
    server = PraxisServer(policy, cameras, execute)
    prepare(policy)
    print(f"Serving on {address.geturl()}", flush=True)
    listen(server, host=address.hostname, port=address.port)
