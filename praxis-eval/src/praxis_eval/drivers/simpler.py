"""SimplerEnv: visual matching scenes for the WidowX and the Google Robot."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal
from unittest import mock

import numpy as np

from praxis_contracts import ActionSpec, Contract
from praxis_eval.checkouts import Checkout
from praxis_eval.drivers import Driver, Protocol, Settings, Simulator, Step, vulkan
from praxis_eval.episodes import Episode

_LEVELS = ("", "top_", "middle_", "bottom_")
_LIMITS = {
    "widowx": {"spoon_on_towel": 60, "carrot_on_plate": 60, "stack_cube": 60}
    | {"put_eggplant_in_basket": 120},
    "google_robot": {
        **{f"pick_{pose}coke_can": 80 for pose in ("", "horizontal_", "vertical_", "standing_")},
        **dict.fromkeys(("pick_object", "move_near", "move_near_v0", "move_near_v1"), 80),
        **{f"{verb}_{level}drawer": 113 for verb in ("open", "close") for level in _LEVELS},
        **{f"place_in_closed_{level}drawer": 200 for level in _LEVELS},
        "place_apple_in_closed_top_drawer": 200,
    },
}
_NAMES = ("dx", "dy", "dz", "roll", "pitch", "yaw", "open")
_STICKY_STEPS = 15


class SimplerSettings(Settings):
    shader: Literal["stock", "raster"] = "stock"
    """The drawer scenes are ray traced, which needs a GPU."""


class SimplerDriver(Driver):
    settings_type = SimplerSettings
    settings: SimplerSettings
    protocols: ClassVar = {
        "standard": Protocol(),
        "draft": Protocol(settings={"shader": "raster"}, comparable=False),
    }
    python = "3.10"
    requirements = (
        *("sapien==2.2.2", "numpy==1.24.4", "gymnasium==0.29.1", "setuptools<81", "ruckig"),
        *("gitpython", "h5py", "imageio", "opencv-python", "pyyaml", "rtree", "scipy", "tabulate"),
        *("tqdm", "transforms3d", "trimesh"),
    )
    checkout: ClassVar[Checkout] = Checkout(
        "simpler",
        "https://github.com/simpler-env/SimplerEnv",
        "4ab7178e83e84ee06894034ec6dbf9e7aad1e882",
        ("simpler_env", "ManiSkill2_real2sim/mani_skill2_real2sim"),
    )
    episodes = 24
    reset_seconds = 120

    def tasks(self) -> Mapping[str, str | None]:
        return {f"{robot}_{task}": robot for robot, tasks in _LIMITS.items() for task in tasks}

    def default_tasks(self) -> Sequence[str]:
        return ["widowx"]  # The Google Robot has another contract.

    def starts(self, task: str) -> int | None:
        return 24 if task.startswith("widowx") else None

    def contract(self, task: str) -> Contract:
        robot = self.tasks()[task]
        low, high = [-np.inf] * 6 + [0], [np.inf] * 6 + [1]
        action = ActionSpec([7], "float32", low, high, f"{robot}-delta-euler-open", _NAMES)
        height, rate = (480, 5) if robot == "widowx" else (512, 3)
        return Contract({"image": (height, 640)}, 8, action, rate)

    def max_steps(self, task: str) -> int:
        robot = str(self.tasks()[task])
        return _LIMITS[robot][task.removeprefix(f"{robot}_")]

    def download(self) -> None:
        vulkan.install_driver()

    def inspect(self) -> Mapping[str, str]:
        vulkan.select_driver("simpler")
        self.checkout.activate("ManiSkill2_real2sim")
        import sapien.core as sapien

        vulkan.watch_meshes(sapien.ActorBuilder)
        return {"renderer": vulkan.renderer(lambda: sapien.SapienRenderer(offscreen_only=True))}

    def open(self, task: str) -> Simulator:
        return SimplerSimulator(task, self.settings)


class StickyGripper:
    """The Google Robot's gripper takes changes, and each is repeated until it has had its effect.
    This is the rule of SimplerEnv's reference policies."""

    def __init__(self) -> None:
        self._previous: float | None = None
        self._held, self._left = 0.0, 0

    def __call__(self, opening: float) -> float:
        change = 0.0 if self._previous is None else self._previous - opening
        self._previous = opening
        if not self._left and abs(change) > 0.5:
            self._held, self._left = change, _STICKY_STEPS
        if not self._left:
            return change
        self._left -= 1
        return self._held


class SimplerSimulator(Simulator):
    def __init__(self, task: str, settings: SimplerSettings) -> None:
        import simpler_env
        from mani_skill2_real2sim.envs.sapien_env import BaseEnv

        self._widowx = task.startswith("widowx")
        build = BaseEnv.__init__

        @functools.wraps(build)
        def with_shader(env: Any, *arguments: Any, **options: Any) -> None:
            raster = {"shader_dir": "ibl"} if settings.shader == "raster" else {}
            build(env, *arguments, **options | raster)

        with mock.patch.object(BaseEnv, "__init__", with_shader):
            try:
                self._wrapped = simpler_env.make(task, obs_mode="rgbd")
            finally:
                vulkan.require_meshes("simpler")
        self._env = self._wrapped.unwrapped

    def _blind(self) -> Any:
        return mock.patch.object(self._env, "get_obs", dict)

    def reset(self, episode: Episode) -> str:
        # A new scene, so that no contact of the episode before is remembered.
        options: dict[str, Any] = {"reconfigure": True}
        if self._widowx:
            options["obj_init_options"] = {"episode_id": episode.index}
        with self._blind():
            self._env.reset(seed=episode.seed, options=options)
        vulkan.require_meshes("simpler")
        self._gripper = StickyGripper()
        return self._env.get_language_instruction()

    def step(self, action: np.ndarray) -> Step:
        from transforms3d.euler import euler2axangle

        axis, angle = euler2axangle(*action[3:6].astype(np.float64))
        gripper = 2.0 * (action[6] > 0.5) - 1 if self._widowx else self._gripper(float(action[6]))
        with self._blind():
            _, reward, success, *_ = self._env.step(np.array([*action[:3], *axis * angle, gripper]))
        # It is scored on its last step, so success does not end it.
        return Step(reward, bool(success), False, self._env.get_language_instruction())

    def state(self) -> np.ndarray:
        agent = self._env.agent
        hand = agent.robot.pose.inv() * self._env.tcp.pose
        return np.array([*hand.p, *hand.q, 1 - agent.get_gripper_closedness()])

    def images(self, cameras: Sequence[str]) -> Mapping[str, np.ndarray]:
        seen = self._wrapped.get_wrapper_attr("observation")(self._env.get_obs())["image"]
        return {"image": seen["3rd_view_camera" if self._widowx else "overhead_camera"]["rgb"]}

    def objects(self) -> Mapping[str, np.ndarray]:
        found = {"hand": self._env.tcp.pose.p}
        for role, names in {
            "target": ("episode_source_obj", "obj", "drawer_obj"),
            "goal": ("episode_target_obj",),
        }.items():
            if actor := next(filter(None, (getattr(self._env, n, None) for n in names)), None):
                found[role] = actor.pose.p
        return found

    def close(self) -> None:
        self._wrapped.close()
