"""RoboMimic: five robosuite tasks, set up as its v1.5 datasets were recorded."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from praxis_contracts import ActionSpec, Contract
from praxis_eval.drivers import Driver, Settings, Simulator, Step, python_between
from praxis_eval.drivers.mujoco_cameras import renderer
from praxis_eval.drivers.robosuite_cameras import Shutter
from praxis_eval.episodes import Episode

_WRIST = "robot0_eye_in_hand"
_ARM = ("dx", "dy", "dz", "rx", "ry", "rz", "close")
_STATE = ("eef_pos", "eef_quat", "gripper_qpos")


class _Task(NamedTuple):
    environment: str
    instruction: str
    target: str
    """The observation that holds the position of the thing to move."""
    steps: int = 400
    cameras: tuple[str, ...] = ("agentview", _WRIST)
    pixels: int = 84
    arms: int = 1


_TASKS = {
    "lift": _Task("Lift", "lift the cube", "cube_pos"),
    "can": _Task("PickPlaceCan", "put the can in its bin", "Can_pos"),
    "square": _Task("NutAssemblySquare", "put the square nut on the square peg", "SquareNut_pos"),
    "transport": _Task(
        "TwoArmTransport",
        "clear the far bin, and hand the hammer over into it",
        "payload_pos",
        700,
        ("shouldercamera0", "shouldercamera1", _WRIST, "robot1_eye_in_hand"),
        arms=2,
    ),
    "tool_hang": _Task(
        "ToolHang",
        "put the hook in the stand, and hang the wrench on it",
        "tool_pos",
        700,
        ("sideview", _WRIST),
        240,
    ),
}


class RoboMimicSettings(Settings):
    image_size: int | None = Field(None, ge=16, le=2048)
    """By default the datasets' own."""


class RoboMimicDriver(Driver):
    settings_type = RoboMimicSettings
    settings: RoboMimicSettings
    requirements = ("robosuite==1.5.2", "mujoco==3.3.1", "h5py")
    python = python_between(10, 13)

    def tasks(self) -> Mapping[str, str | None]:
        return dict.fromkeys(_TASKS)

    def default_tasks(self) -> Sequence[str]:
        return ["lift", "can", "square"]  # The other two each have a contract of their own.

    def has_expert(self, task: str) -> bool:
        return task == "lift"

    def film_settings(self) -> Mapping[str, Any]:
        return {"image_size": max(self.settings.image_size or 0, 240)}

    def contract(self, task: str) -> Contract:
        about = _TASKS[task]
        size = self.settings.image_size or about.pixels
        names = _ARM if about.arms == 1 else [f"{n}{arm}" for arm in range(2) for n in _ARM]
        action = ActionSpec([len(names)], "float32", -1, 1, "robomimic-delta-pose-close", names)
        return Contract(dict.fromkeys(about.cameras, (size, size)), 9 * about.arms, action, 20)

    def max_steps(self, task: str) -> int:
        return _TASKS[task].steps

    def instruction(self, task: str) -> str:
        return _TASKS[task].instruction

    def inspect(self) -> Mapping[str, str]:
        return {"renderer": renderer()}

    def open(self, task: str) -> Simulator:
        return RoboMimicSimulator(_TASKS[task], self.settings.image_size or _TASKS[task].pixels)


class RoboMimicSimulator(Simulator):
    def __init__(self, task: _Task, size: int) -> None:
        self._task, self._size = task, size
        self._env: Any = None

    def reset(self, episode: Episode) -> str:
        import robosuite

        self.close()
        controller = robosuite.load_composite_controller_config(robot="Panda")
        controller["body_parts"]["right"]["input_ref_frame"] = "world"  # The default is the base.
        np.random.seed(episode.seed)
        self._env = robosuite.make(
            self._task.environment,
            robots=["Panda"] * self._task.arms,
            controller_configs=controller,
            has_offscreen_renderer=False,
            use_camera_obs=False,
            ignore_done=True,
            lite_physics=False,
            seed=episode.seed,
            **({"env_configuration": "opposed"} if self._task.arms == 2 else {}),
        )
        self._shutter = Shutter(self._env, self._task.cameras, self._size, same_meshes=False)
        self._seen, self._closed_for = self._env.reset(), 0
        return self._task.instruction

    def step(self, action: np.ndarray) -> Step:
        self._seen, reward, _, _ = self._env.step(action)
        success = bool(self._env._check_success())
        return Step(reward, success, success)

    def state(self) -> np.ndarray:
        arms = range(self._task.arms)
        return np.concatenate([self._seen[f"robot{arm}_{key}"] for arm in arms for key in _STATE])

    def images(self, cameras: Sequence[str]) -> Mapping[str, np.ndarray]:
        return {name: self._shutter.draw(name)[::-1] for name in cameras}

    def objects(self) -> Mapping[str, np.ndarray]:
        env, seen = self._env, self._seen
        target = seen[self._task.target]
        hands = [seen[f"robot{arm}_eef_pos"] for arm in range(self._task.arms)]
        found = {"target": target, "hand": min(hands, key=lambda h: np.linalg.norm(h - target))}
        match self._task.environment:
            case "Lift":  # It succeeds 4 cm above the table.
                return {**found, "goal": [*target[:2], env.table_offset[2] + 0.04]}
            case "PickPlaceCan":
                return {**found, "goal": env.target_bin_placements[env.object_id]}
            case "NutAssemblySquare":
                return {**found, "goal": env.sim.data.body_xpos[env.peg1_body_id]}
            case "TwoArmTransport":
                return {**found, "goal": seen["target_bin_pos"]}
        return {**found, "goal": env.sim.data.site_xpos[env.obj_site_id["frame_hang_site"]]}

    def expert(self) -> np.ndarray:
        """Turn to the cube's nearest faces above it, go down, close, and rise."""
        gap = self._seen["cube_pos"] - self._seen["robot0_eef_pos"]
        turn = _yaw(self._seen["cube_quat"]) - _yaw(self._seen["robot0_eef_quat"])
        turn = (turn + np.pi / 4) % (np.pi / 2) - np.pi / 4
        if self._closed_for or np.linalg.norm(gap) < 0.008:
            self._closed_for += 1
            return np.array([0, 0, 0.5 * (self._closed_for > 8), 0, 0, 0, 1])
        if np.linalg.norm(gap[:2]) > 0.015 or abs(turn) > 0.15:
            gap[2] += 0.06
        return np.clip([*(15 * gap), 0, 0, turn, -1], -1, 1)

    def close(self) -> None:
        if self._env is not None:
            self._shutter.close()
            self._env.close()


def _yaw(quaternion: np.ndarray) -> float:
    x, y, z, w = quaternion
    return float(np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)))
