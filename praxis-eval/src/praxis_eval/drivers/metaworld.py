"""MetaWorld: 50 tasks for a Sawyer arm, each with a scripted expert."""

import copy
import json
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from praxis_contracts import ActionSpec, Contract, PraxisError
from praxis_eval.diagnostics.thresholds import Thresholds
from praxis_eval.drivers import Driver, Protocol, Settings, Simulator, Step, python_between
from praxis_eval.drivers.metaworld_tasks import TASKS
from praxis_eval.drivers.mujoco_cameras import Cameras, renderer
from praxis_eval.episodes import Episode

Camera = Literal["corner", "corner2", "corner3", "topview", "behindGripper", "gripperPOV"]

_ACTION = ActionSpec(
    [4], "float32", -1, 1, "metaworld-delta-xyz-close", ["dx", "dy", "dz", "close"]
)
# Tasks move their goals and fixtures by writing to the model.
_PLACED = ("body_pos", "body_quat", "site_pos", "geom_pos")


class MetaWorldSettings(Settings):
    cameras: Annotated[
        tuple[Camera, ...], BeforeValidator(lambda v: v.split(",") if isinstance(v, str) else v)
    ] = Field(("corner2",), min_length=1)
    image_size: int = Field(480, ge=16, le=2048)
    quality: Literal["full", "draft"] = "full"
    instructions: Literal["praxis", "lerobot"] = "praxis"
    first_picture: Literal["placed"] | None = None
    """Unset, it is stock's, which in many tasks shows things where they were before placement."""


class MetaWorldDriver(Driver):
    settings_type = MetaWorldSettings
    settings: MetaWorldSettings
    protocols: ClassVar = {
        "standard": Protocol(),
        "lerobot": Protocol(settings={"instructions": "lerobot"}),
        "draft": Protocol(settings={"image_size": 128, "quality": "draft"}, comparable=False),
    }
    requirements = ("metaworld==3.1.2", "mujoco==3.3.0")
    python = python_between(11, 13)
    own_instructions = True
    thresholds = Thresholds(low_motion=0.002, reversal=0.001, reach=0.12, moved=0.02)

    def tasks(self) -> Mapping[str, str | None]:
        return {task: group for group, tasks in TASKS.items() for task in tasks}

    def has_expert(self, task: str) -> bool:
        return True

    def film_settings(self) -> Mapping[str, Any]:
        return {"image_size": max(self.settings.image_size, 224)}

    def contract(self, task: str) -> Contract:
        size = self.settings.image_size
        return Contract(dict.fromkeys(self.settings.cameras, (size, size)), 4, _ACTION, 80)

    def max_steps(self, task: str) -> int:
        return 500

    def instruction(self, task: str) -> str:
        if self.settings.instructions == "praxis":
            return next(tasks[task] for tasks in TASKS.values() if task in tasks)
        # LeRobot is installed beside the main process, which may have another environment.
        places = os.environ.get("PRAXIS_MAIN_PATH", "").split(os.pathsep) + sys.path
        found = metadata.distributions(name="lerobot", path=places)
        files = (file for each in found for file in each.files or ())
        if (path := next((f for f in files if f.name == "metaworld_config.json"), None)) is None:
            raise PraxisError("LeRobot's instructions come with it: run `pip install lerobot`.")
        return json.loads(path.read_text())["TASK_DESCRIPTIONS"][task]

    def inspect(self) -> Mapping[str, str]:
        return {"renderer": renderer()}

    def open(self, task: str) -> Simulator:
        return MetaWorldSimulator(task, self.instruction(task), self.settings)


class MetaWorldSimulator(Simulator):
    def __init__(self, task: str, instruction: str, settings: MetaWorldSettings) -> None:
        from metaworld.env_dict import ALL_V3_ENVIRONMENTS

        self._task, self._instruction = task, instruction
        self._shows_placed = settings.first_picture == "placed"
        env = self._env = ALL_V3_ENVIRONMENTS[task]()
        # What `set_task` does, except that each seed draws its own placement.
        env._set_task_called, env._partially_observable = True, False
        env._freeze_rand_vec, env.seeded_rand_vec = False, True
        del env.sawyer_observation_space
        env.max_path_length = np.inf  # The engine owns the limit.
        env.model.camera("corner2").pos = (0.75, 0.075, 0.7)
        self._pristine = {name: getattr(env.model, name).copy() for name in _PLACED}
        draft = settings.quality == "draft"
        self._cameras = Cameras(env.model, settings.cameras, settings.image_size, draft=draft)

    def reset(self, episode: Episode) -> str:
        import mujoco

        # As in a new environment. Otherwise the episode before shows in the first picture.
        for name, value in self._pristine.items():
            getattr(self._env.model, name)[:] = value
        mujoco.mj_resetData(self._env.model, self._env.data)
        mujoco.mj_forward(self._env.model, self._env.data)
        self._env.seed(episode.seed)
        self._observation, _ = self._env.reset()
        self._expert: Any = None
        # Its first observation may show things where they were before their final placement.
        data, self._env.data = self._env.data, copy.copy(self._env.data)
        mujoco.mj_forward(self._env.model, self._env.data)
        self._placed = np.append(
            self._env._get_curr_obs_combined_no_goal(), self._env._get_pos_goal()
        )
        self._shown, self._env.data = self._env.data if self._shows_placed else data, data
        return self._instruction

    def step(self, action: np.ndarray) -> Step:
        self._observation, reward, _, _, info = self._env.step(action)
        self._placed, self._shown = self._observation, self._env.data
        return Step(reward, bool(info["success"]), bool(info["success"]))

    def state(self) -> np.ndarray:
        return self._observation[:4]  # The rest is privileged.

    def images(self, cameras: Sequence[str]) -> Mapping[str, np.ndarray]:
        images = {}
        for name in cameras:
            self._cameras.capture(self._env.model, self._shown, name)
            image = self._cameras.draw(name)
            # The corner cameras are mounted upside down.
            images[name] = image[:, ::-1] if name.startswith("corner") else image[::-1]
        return images

    def objects(self) -> Mapping[str, np.ndarray]:
        hand, target, goal = self._placed[:3], self._placed[4:7], self._placed[-3:]
        if self._task.startswith("reach"):
            target = hand
        elif self._task.startswith("stick"):  # The stick is only the tool.
            target = self._placed[11:14]
        return {"hand": hand, "target": target, "goal": goal}

    def expert(self) -> np.ndarray:
        if self._expert is None:
            from metaworld.policies import ENV_POLICY_MAP

            warnings.filterwarnings("ignore", "Constant")  # They overshoot, and expect clipping.
            self._expert = ENV_POLICY_MAP[self._task]()
        return np.clip(self._expert.get_action(self._observation.copy()), -1, 1)

    def close(self) -> None:
        self._cameras.close()
        self._env.close()
