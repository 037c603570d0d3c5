"""`gym:ID`: any Gymnasium environment."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces

from praxis_contracts import ActionSpec, Contract, PraxisError
from praxis_contracts.fingerprints import code_fingerprint
from praxis_eval.drivers import Driver, Settings, Simulator, Step
from praxis_eval.episodes import Episode

_RENDER = "render"
_DEFAULT_LIMIT = 10_000


class GymSettings(Settings):
    success: Literal["any", "last"] = "any"
    """Whether success at any step counts, or only at the last."""
    silence: Literal["error", "failure"] = "error"
    """What an episode is if `info` never mentions success."""
    render: bool = False
    """Offer `env.render()` as the camera `render`, if the environment has one."""


class GymDriver(Driver):
    settings_type = GymSettings
    settings: GymSettings
    takes_argument = True
    episodes = 10

    def tasks(self) -> Mapping[str, str | None]:
        return {self.argument.rpartition(":")[2]: None}

    def film_settings(self) -> Mapping[str, Any]:
        return {"render": True}

    @functools.cached_property
    def _scene(self) -> "GymSimulator":
        make = functools.partial(  # The engine owns the limit.
            gymnasium.make, self.argument, max_episode_steps=-1, disable_env_checker=True
        )
        try:
            env = make()
        except gymnasium.error.UnregisteredEnv as error:
            raise PraxisError(
                f"{error} If a module of yours registers it, write gym:MODULE:{self.argument}."
            ) from error
        if self.settings.render and "rgb_array" in env.metadata.get("render_modes", ()):
            env.close()
            env = make(render_mode="rgb_array")
        return GymSimulator(env, self.settings)

    def contract(self, task: str) -> Contract:
        return self._scene.contract

    def max_steps(self, task: str) -> int:
        spec = self._scene.env.unwrapped.spec
        return (spec and gymnasium.spec(spec.id).max_episode_steps) or _DEFAULT_LIMIT

    def inspect(self) -> Mapping[str, str]:
        environment = code_fingerprint(type(self._scene.env.unwrapped))
        return {"gymnasium": gymnasium.__version__, "environment": environment}

    def open(self, task: str) -> Simulator:
        return self._scene


class GymSimulator(Simulator):
    def __init__(self, env: gymnasium.Env, settings: GymSettings) -> None:
        self.env, self._settings = env, settings
        space = env.observation_space
        keyed = space.spaces if isinstance(space, spaces.Dict) else {"image": space}
        self._parts: dict[str, Any] = dict(keyed)
        cameras = {key: part.shape[:2] for key, part in self._parts.items() if _is_image(part)}
        self._vectors = {key: part for key, part in self._parts.items() if key not in cameras}
        if settings.render and env.render_mode == "rgb_array":
            env.reset(seed=0)
            cameras[_RENDER] = np.asarray(env.render()).shape[:2]
        size = sum(map(spaces.flatdim, self._vectors.values()))
        self.contract = Contract(cameras, size, _action_spec(env.action_space))

    def reset(self, episode: Episode) -> str:
        self._observation, info = self.env.reset(seed=episode.seed)
        instruction = info.get("task")
        return instruction if isinstance(instruction, str) else episode.task

    def step(self, action: np.ndarray) -> Step:
        space = self.env.action_space
        given = action.reshape(space.shape or ()).astype(space.dtype)[()]
        self._observation, reward, terminated, truncated, info = self.env.step(given)
        silence = False if self._settings.silence == "failure" else None
        success = info.get("is_success", info.get("success", silence))
        stop = self._settings.success == "any" and bool(success)
        return Step(float(reward), success, terminated or truncated or stop)

    def _part(self, key: str) -> Any:
        keyed = isinstance(self.env.observation_space, spaces.Dict)
        return self._observation[key] if keyed else self._observation

    def state(self) -> np.ndarray:
        parts = [spaces.flatten(part, self._part(key)) for key, part in self._vectors.items()]
        return np.concatenate([np.zeros(0), *map(np.asarray, parts)])

    def images(self, cameras: Sequence[str]) -> Mapping[str, np.ndarray]:
        return {
            name: np.asarray(self._part(name) if name in self._parts else self.env.render())
            for name in cameras
        }

    def close(self) -> None:
        self.env.close()


def _is_image(space: Any) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.shape[2:] == (3,)


def _action_spec(space: Any) -> ActionSpec:
    if isinstance(space, spaces.Box):
        return ActionSpec([space.low.size], space.dtype.name, space.low.ravel(), space.high.ravel())
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        low = np.ravel(space.start)
        count = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        return ActionSpec([low.size], "int64", low, low + count - 1)
    raise PraxisError(f"actions must be a Box, Discrete or MultiDiscrete. Wrap {space} as one.")
