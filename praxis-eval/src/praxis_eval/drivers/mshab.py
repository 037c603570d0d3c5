"""MS-HAB: pick, place, open and close with a Fetch robot in ReplicaCAD's apartments."""

import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from praxis_contracts import ActionSpec, Contract, PraxisError
from praxis_eval.checkouts import Checkout
from praxis_eval.drivers import Driver, Protocol, Settings, Simulator, Step, vulkan
from praxis_eval.episodes import Episode

_TASKS = (
    *(
        f"{s}/{v}"
        for s in ("tidy_house", "prepare_groceries", "set_table")
        for v in ("pick", "place")
    ),
    *(f"set_table/{v}_{what}" for v in ("open", "close") for what in ("fridge", "kitchen_counter")),
)
_CAMERAS = ("fetch_head", "fetch_hand")
_NAMES = (*(f"arm{i}" for i in range(7)), "open", "pan", "tilt", "torso", "forward", "turn")
_HEAD = slice(8, 10)
_STEPS = 200


class MSHABSettings(Settings):
    split: Literal["val", "train"] = "val"
    head: Literal["still", "free"] = "still"
    """The benchmark's own policies never move the head."""


class MSHABDriver(Driver):
    settings_type = MSHABSettings
    settings: MSHABSettings
    # The published policies see depth and the object's pose, and a policy here sees neither.
    protocols: ClassVar = {
        "val": Protocol(comparable=False),
        "train": Protocol(settings={"split": "train"}, comparable=False),
    }
    python = "3.10"
    requirements = (
        *("mani-skill==3.0.0b18", "sapien==3.0.0b1", "torch==2.4.1", "numpy==1.26.4"),
        *("setuptools<81", "dacite", "shortuuid"),
    )
    checkout: ClassVar[Checkout] = Checkout(
        "mshab",
        "https://github.com/arth-shukla/mshab",
        "07602db16f1885648e1f32b321ad12371c66286e",
        ("mshab/envs",),
    )
    reset_seconds = 300

    def tasks(self) -> Mapping[str, str | None]:
        return {task: task.partition("/")[2].partition("_")[0] for task in _TASKS}

    def contract(self, task: str) -> Contract:
        action = ActionSpec([13], "float32", -1, 1, "fetch-joint-delta", _NAMES)
        return Contract(dict.fromkeys(_CAMERAS, (128, 128)), 34, action, 20)

    def max_steps(self, task: str) -> int:
        return _STEPS

    def _files(self, task: str) -> tuple[Path, Path]:
        """Its plans and its spawn points."""
        from mani_skill import ASSET_DIR

        root = Path(ASSET_DIR, "scene_datasets/replica_cad_dataset/rearrange")
        suite, verb, what = re.split("/|_(?=fridge|kitchen)|$", task)[:3]
        place = Path(suite, verb, self.settings.split)
        plans = root / "task_plans" / place / f"{what or 'all'}.json"
        return plans, root / "spawn_data" / place / "spawn_data.pt"

    def _lacking(self, *tasks: str) -> list[Path]:
        return [path for task in tasks for path in self._files(task) if not path.is_file()]

    def download(self) -> None:
        vulkan.install_driver()
        vulkan.select_driver("mshab")
        for name in ("ycb", "ReplicaCAD", "ReplicaCADRearrange") if self._lacking(*_TASKS) else ():
            script = [sys.executable, "-m", "mani_skill.utils.download_asset", name, "-y"]
            subprocess.run(script, check=True)

    def inspect(self) -> Mapping[str, str]:
        vulkan.select_driver("mshab")
        self.checkout.activate()
        import mshab.envs  # noqa: F401
        import sapien

        vulkan.watch_meshes(sapien.ActorBuilder)
        return {"renderer": vulkan.renderer(sapien.render.SapienRenderer)}

    def require(self, task: str) -> None:
        if lacking := self._lacking(task):
            raise PraxisError(f"{lacking[0]} is missing. Run `praxis-eval setup mshab`.")

    def open(self, task: str) -> Simulator:
        return MSHABSimulator(str(self.tasks()[task]), *self._files(task), self.settings)


class MSHABSimulator(Simulator):
    def __init__(self, verb: str, plans: Path, spawns: Path, settings: MSHABSettings) -> None:
        import gymnasium
        import torch
        from mshab.envs.planner import plan_data_from_file

        self._verb, self._settings = verb, settings
        data = plan_data_from_file(plans)
        self._plans = {plan.subtasks[0].uid: plan.subtasks[0] for plan in data.plans}
        self._env: Any = gymnasium.make(
            f"{verb.capitalize()}SubtaskTrain-v0",
            num_envs=1,
            obs_mode="state_dict",  # Its cameras are there, and take no picture unasked.
            sim_backend="cpu",
            render_backend="gpu" if torch.cuda.is_available() else "cpu",
            robot_uids="fetch",
            control_mode="pd_joint_delta_pos",
            reward_mode="normalized_dense",
            shader_dir="minimal",
            task_plans=data.plans,
            scene_builder_cls=data.dataset,
            spawn_data_fp=spawns,
            require_build_configs_repeated_equally_across_envs=False,
        ).unwrapped

    def reset(self, episode: Episode) -> str:
        import torch

        torch.manual_seed(episode.seed)
        self._seen, _ = self._env.reset(seed=episode.seed, options={"reconfigure": True})
        vulkan.require_meshes("mshab")
        plan = self._plans[self._env.task_plan[0].composite_subtask_uids[0]]
        if self._verb in ("open", "close"):
            what = plan.articulation_config.articulation_type.replace("counter", "drawer")
            return f"{self._verb} the {what.replace('_', ' ')}"
        what = re.sub(r"^\d+_|-\d+$", "", plan.obj_id).replace("_", " ")  # As in 024_bowl-0.
        return f"pick up the {what}" if self._verb == "pick" else f"place the {what} at the goal"

    def step(self, action: np.ndarray) -> Step:
        if self._settings.head == "still":
            action[_HEAD] = 0
        self._seen, reward, _, _, info = self._env.step(action[None])
        return Step(float(reward), bool(info["success"]), bool(info["success"]))

    def state(self) -> np.ndarray:
        agent, extra = self._seen["agent"], self._seen["extra"]
        # Only a position can say where to place. For a door it would be the handle's.
        goal = extra["goal_pos_wrt_base"] * (self._verb == "place")
        parts = agent["qpos"], agent["qvel"], extra["tcp_pose_wrt_base"], goal
        return np.concatenate([part[0].cpu().numpy() for part in parts])

    def images(self, cameras: Sequence[str]) -> Mapping[str, np.ndarray]:
        env = self._env
        for marker in env._hidden_objects:
            marker.hide_visual()
        env.scene.update_render()
        images = {}
        for name in cameras:
            env._sensors[name].capture()
            seen = env._sensors[name].get_obs(depth=False, position=False, segmentation=False)
            images[name] = seen["rgb"][0].cpu().numpy()
        return images

    def objects(self) -> Mapping[str, np.ndarray]:
        things = {"hand": self._env.agent.tcp}
        if self._verb in ("pick", "place"):
            things |= {"target": self._env.subtask_objs[0], "goal": self._env.subtask_goals[0]}
        return {k: v.pose.p[0].cpu().numpy() for k, v in things.items() if v is not None}

    def close(self) -> None:
        self._env.close()
