"""A RoboTwin task, with the expert's verdict on each seed stored, and pictures on demand."""

import contextlib
import io
import os
import re
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from praxis_contracts import PraxisError
from praxis_contracts.fingerprints import code_fingerprint, fingerprint
from praxis_contracts.storage import read_json, write_json
from praxis_eval.checkouts import home, require_writable_home
from praxis_eval.drivers import Simulator, Step, vulkan
from praxis_eval.drivers.robotwin import RoboTwinSettings, planner, upstream
from praxis_eval.drivers.robotwin.tasks import SET_BY_THE_EXPERT, TASKS
from praxis_eval.episodes import Episode

_VERSION = 1
_SCENES_BETWEEN_SWEEPS = 5


class RoboTwinSimulator(Simulator):
    def __init__(self, task: str, settings: RoboTwinSettings, source: str) -> None:
        self._task, self._settings = task, settings
        self._utils = import_module("envs.utils")
        self._arguments = upstream.scene_arguments(task, settings.scenes)
        expert = code_fingerprint(planner) if settings.quality == "draft" else "curobo"
        name = f"{settings.scenes}-{fingerprint([source, expert, self._arguments])}"
        self._verdicts = home() / "seeds" / "robotwin" / name / task
        self._scenes = 0
        env = self._env = getattr(import_module(f"envs.{task}"), task)()
        # Upstream prepares a picture at every physics tick, and takes four when it succeeds.
        self._prepare_picture = env._update_render
        env._update_render = env.get_obs = lambda: None

    def _set_up(self, episode: Episode) -> None:
        self.close()
        self._scenes += 1
        printed = io.StringIO()
        try:
            with contextlib.redirect_stdout(printed):
                # Collection has the textures that evaluation never shows.
                self._env.setup_demo(
                    now_ep_num=episode.index,
                    seed=episode.seed,
                    **self._arguments | {"eval_mode": not episode.collected},
                )
        finally:
            left_out = re.findall(r"(\S+) is not exist model file", printed.getvalue())
            vulkan.require_meshes("robotwin", *(f"assets/objects/{name}" for name in left_out))
        self._env.step_lim = None  # The engine owns the limit.

    def accepts(self, episode: Episode) -> bool:
        return self._verdict(episode)["accepted"]

    def _verdict(self, episode: Episode) -> dict[str, Any]:
        """The first one stored stands, since cuRobo need not plan the same way twice."""
        if not (path := self._verdicts / f"{episode.seed}.json").exists():
            require_writable_home()
            own = path.with_suffix(f".{os.uname().nodename}-{os.getpid()}")
            write_json(own, _VERSION, self._try(episode))
            with contextlib.suppress(FileExistsError):
                os.link(own, path)
            own.unlink()
        return read_json(path, _VERSION)

    def _try(self, episode: Episode) -> dict[str, Any]:
        """Upstream's trial of a seed. The expert's path is noted where upstream would film it."""
        env = self._env
        path: dict[str, list[list[float]]] = {"qpos": [], "ee": []}

        def note() -> None:
            for kind, points in path.items():
                points.append(self._vector(kind).tolist())

        try:
            self._set_up(episode)
        except self._utils.UnStableError:
            return {"accepted": False}
        env._take_picture = note
        try:
            placeholders = env.play_once()["info"]
        except (ImportError, MemoryError, OSError, RuntimeError):
            raise  # These say nothing about the seed.
        except Exception:
            return {"accepted": False}
        if not (env.plan_success and env.check_success()):
            return {"accepted": False}
        kept = {name: getattr(env, name) for name in SET_BY_THE_EXPERT if hasattr(env, name)}
        return {
            "accepted": True,
            "placeholders": {name: str(value) for name, value in placeholders.items()},
            "attributes": {k: str(v) if k == "arm_tag" else float(v) for k, v in kept.items()},
            "path": path,
        }

    def reset(self, episode: Episode) -> str:
        if not (verdict := self._verdict(episode))["accepted"]:
            raise PraxisError(
                f"the expert does not solve the seed {episode.seed} here. Copy {self._verdicts} "
                "from the machine that accepted it."
            )
        for name, value in verdict["attributes"].items():
            setattr(self._env, name, self._utils.ArmTag(value) if name == "arm_tag" else value)
        self._set_up(episode)
        self._prepare_picture()
        self._path = verdict["path"][self._settings.actions][1:]
        kind = "seen" if episode.collected else self._settings.instructions
        return upstream.instruction(self._task, verdict["placeholders"], kind, episode.seed)

    def step(self, action: np.ndarray) -> Step:
        with contextlib.redirect_stdout(None):
            self._env.take_action(action, self._settings.actions)
        self._prepare_picture()
        success = bool(self._env.eval_success)
        return Step(float(success), success, success)

    def _vector(self, kind: str) -> np.ndarray:
        robot = self._env.robot
        if kind == "qpos":  # What was commanded, as upstream reports it.
            return np.array(robot.get_left_arm_jointState() + robot.get_right_arm_jointState())
        left = *robot.get_left_ee_pose(), robot.get_left_gripper_val()
        return np.array([*left, *robot.get_right_ee_pose(), robot.get_right_gripper_val()])

    def state(self) -> np.ndarray:
        return self._vector(self._settings.actions)

    def images(self, cameras: Sequence[str]) -> Mapping[str, np.ndarray]:
        rig = self._env.cameras
        mounted = dict(zip(rig.static_camera_name, rig.static_camera_list, strict=False))
        mounted |= {"left_camera": rig.left_camera, "right_camera": rig.right_camera}
        for name in cameras:
            mounted[name].take_picture()
        colours = {name: mounted[name].get_picture("Color")[..., :3] for name in cameras}
        return {name: (x * 255).clip(0, 255).astype(np.uint8) for name, x in colours.items()}

    def objects(self) -> Mapping[str, np.ndarray]:
        """Actors' names repeat, so they go by the task's attributes."""
        env, roles = self._env, TASKS[self._task]
        poses = {}
        for name, value in vars(env).items():
            for number, item in enumerate(value if isinstance(value, list) else [value]):
                if isinstance(item, self._utils.Actor) and name != "last_actor":
                    pose = item.get_pose()
                    poses[f"{name}.{number}" if number else name] = np.append(pose.p, pose.q)
        found = {f"pose.{name}": pose for name, pose in poses.items()}
        target = found["target"] = poses[roles.target][:3]
        if roles.goal:
            found["goal"] = poses[roles.goal][:3]
        hands = np.array([env.robot.get_left_tcp_pose(), env.robot.get_right_tcp_pose()])[:, :3]
        found["hand"] = hands[np.linalg.norm(hands - target, axis=1).argmin()]
        names = {each["object_type"] for each in env.record_cluttered_objects}
        if clutter := [a.get_pose().p for a in env.scene.get_all_actors() if a.name in names]:
            needed = [pose[:3] for pose in poses.values()]
            if others := [p for p in clutter if not any((p == q).all() for q in needed)]:
                found["distractors"] = np.array(others)
        return found

    def expert(self) -> np.ndarray:
        return np.array(self._path.pop(0) if len(self._path) > 1 else self._path[0])

    def close(self) -> None:
        if self._scenes:
            self._env.close_env(clear_cache=self._scenes % _SCENES_BETWEEN_SWEEPS == 0)
