"""RoboCasa: the 50 target tasks of its kitchens, for a Panda on a mobile base."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from praxis_contracts import ActionSpec, Contract, PraxisError
from praxis_eval.checkouts import Checkout
from praxis_eval.drivers import Driver, Protocol, Settings, Simulator, Step
from praxis_eval.drivers.mujoco_cameras import renderer
from praxis_eval.drivers.robosuite_cameras import Shutter
from praxis_eval.episodes import Episode

_VERSION = "1.0.1"  # The horizons below are this version's.
# fmt: off
_HORIZONS = {
    "atomic_seen": {
        "CloseBlenderLid": 900, "CloseFridge": 900, "CloseToasterOvenDoor": 450,
        "CoffeeSetupMug": 600, "NavigateKitchen": 450, "OpenCabinet": 1050, "OpenDrawer": 750,
        "OpenStandMixerHead": 450, "PickPlaceCounterToCabinet": 750,
        "PickPlaceCounterToStove": 600, "PickPlaceDrawerToCounter": 750,
        "PickPlaceSinkToCounter": 900, "PickPlaceToasterToCounter": 600,
        "SlideDishwasherRack": 450, "TurnOffStove": 750, "TurnOnElectricKettle": 450,
        "TurnOnMicrowave": 450, "TurnOnSinkFaucet": 600,
    },
    "composite_seen": {
        "DeliverStraw": 2550, "GetToastedBread": 3000, "KettleBoiling": 1500,
        "LoadDishwasher": 1800, "PackIdenticalLunches": 3900, "PreSoakPan": 2400,
        "PrepareCoffee": 1800, "RinseSinkBasin": 1350, "ScrubCuttingBoard": 1200,
        "SearingMeat": 4350, "SetUpCuttingStation": 2400, "StackBowlsCabinet": 2100,
        "SteamInMicrowave": 2100, "StirVegetables": 2400, "StoreLeftoversInBowl": 2550,
        "WashLettuce": 1650,
    },
    "composite_unseen": {
        "ArrangeBreadBasket": 4350, "ArrangeTea": 2250, "BreadSelection": 1950,
        "CategorizeCondiments": 1650, "CuttingToolSelection": 1200, "GarnishPancake": 2700,
        "GatherTableware": 2250, "HeatKebabSandwich": 2700, "MakeIceLemonade": 3000,
        "PanTransfer": 1800, "PortionHotDogs": 2250, "RecycleBottlesByType": 2850,
        "SeparateFreezerRack": 2400, "WaffleReheat": 4050, "WashFruitColander": 3150,
        "WeighIngredients": 3000,
    },
}
# fmt: on
_CAMERAS = ("robot0_agentview_left", "robot0_agentview_right", "robot0_eye_in_hand")
_PIXELS = 256
_STATE = (
    "base_position",
    "base_rotation",
    "end_effector_position_relative",
    "end_effector_rotation_relative",
    "gripper_qpos",
)
_PARTS = {
    "base_motion": ("base_x", "base_y", "base_yaw", "torso"),
    "control_mode": ("mode",),
    "end_effector_position": ("dx", "dy", "dz"),
    "end_effector_rotation": ("rx", "ry", "rz"),
    "gripper_close": ("close",),
}
_ORDERS = {"base-first": list(_PARTS), "arm-first": [*list(_PARTS)[2:], *list(_PARTS)[:2]]}
_ASSETS = ("textures", "fixtures", "objects/objaverse", "objects/lightwheel")


class RoboCasaSettings(Settings):
    split: Literal["target", "pretrain"] = "target"
    order: Literal["base-first", "arm-first"] = "base-first"
    """Of the flat action: its LeRobot datasets have the base first, and its `convert_action` has
    the arm first."""


class RoboCasaDriver(Driver):
    settings_type = RoboCasaSettings
    settings: RoboCasaSettings
    protocols: ClassVar = {
        "target": Protocol(),
        "pretrain": Protocol(settings={"split": "pretrain"}),
    }
    python = "3.11"
    requirements = (
        *("robosuite==1.5.2", "mujoco==3.3.1", "numpy==2.2.5", "numba==0.61.2", "scipy==1.15.3"),
        *("gymnasium", "h5py", "imageio", "lxml", "pyyaml", "tqdm", "huggingface-hub"),
    )
    checkout: ClassVar[Checkout] = Checkout(
        "robocasa",
        "https://github.com/robocasa/robocasa",
        "be22d659b02db8f6d7f3a3c3edc742934fdcbaae",
        ("robocasa",),
    )
    reset_seconds = 300

    def tasks(self) -> Mapping[str, str | None]:
        return {task: group for group, tasks in _HORIZONS.items() for task in tasks}

    def contract(self, task: str) -> Contract:
        order = self.settings.order
        names = [name for part in _ORDERS[order] for name in _PARTS[part]]
        action = ActionSpec([12], "float32", -1, 1, f"robocasa-{order}", names)
        return Contract(dict.fromkeys(_CAMERAS, (_PIXELS, _PIXELS)), 16, action, 20)

    def max_steps(self, task: str) -> int:
        return next(tasks[task] for tasks in _HORIZONS.values() if task in tasks)

    def _lacking(self) -> list[str]:
        assets = self.checkout.root() / "robocasa" / "models" / "assets"
        return [name for name in _ASSETS if not any((assets / name).glob("**/*.png"))]

    def inspect(self) -> Mapping[str, str]:
        self.checkout.activate()
        import robocasa

        if robocasa.__version__ != _VERSION:
            raise PraxisError(
                f"RoboCasa is {robocasa.__version__}, and its step limits differ from those of "
                f"{_VERSION}. Run `praxis-eval setup robocasa --source FOLDER` with that version."
            )
        if lacking := self._lacking():
            raise PraxisError(
                f"RoboCasa lacks its {lacking[0]}. Run `praxis-eval setup robocasa` (10 GB)."
            )
        return {"renderer": renderer()}

    def download(self) -> None:
        if self._lacking():
            script = [sys.executable, "-m", "robocasa.scripts.download_kitchen_assets"]
            subprocess.run(script, input=b"y\n" * 16, cwd=self.checkout.root(), check=True)

    def open(self, task: str) -> Simulator:
        return RoboCasaSimulator(task, self.settings)


class RoboCasaSimulator(Simulator):
    def __init__(self, task: str, settings: RoboCasaSettings) -> None:
        self._task, self._settings = task, settings
        self._wrapper: Any = None

    def reset(self, episode: Episode) -> str:
        import gymnasium
        import robocasa.wrappers.gym_wrapper  # noqa: F401

        self.close()
        np.random.seed(episode.seed)
        # A new one, because a kitchen's samplers keep the generator that they were made with.
        self._wrapper = gymnasium.make(
            f"robocasa/{self._task}",
            split=self._settings.split,
            seed=episode.seed,
            enable_render=False,
            disable_env_checker=True,
        ).unwrapped
        env = self._wrapper.env
        for name in _CAMERAS:
            env.modify_observable(f"{name}_image", "enabled", False)
            env.modify_observable(f"{name}_image", "active", False)
        self._shutter = Shutter(env, _CAMERAS, _PIXELS, same_meshes=False)
        self._seen, _ = self._wrapper.reset(seed=episode.seed)
        return self._seen["annotation.human.task_description"]

    def step(self, action: np.ndarray) -> Step:
        parts = _ORDERS[self._settings.order]
        values = np.split(action, np.cumsum([len(_PARTS[part]) for part in parts[:-1]]))
        named = {f"action.{part}": value for part, value in zip(parts, values, strict=True)}
        self._seen, reward, _, _, info = self._wrapper.step(named)
        return Step(reward, bool(info["success"]), bool(info["success"]))

    def state(self) -> np.ndarray:
        return np.concatenate([self._seen[f"state.{name}"] for name in _STATE])

    def images(self, cameras: Sequence[str]) -> Mapping[str, np.ndarray]:
        return {name: self._shutter.draw(name)[::-1] for name in cameras}

    def objects(self) -> Mapping[str, np.ndarray]:
        env, data = self._wrapper.env, self._wrapper.env.sim.data
        found = {
            f"pose.{name}": np.concatenate([data.body_xpos[body], data.body_xquat[body]])
            for name, body in env.obj_body_id.items()
        }
        if "pose.obj" in found:
            found["target"] = found["pose.obj"][:3]
        return {**found, "hand": data.site_xpos[env.robots[0].eef_site_id["right"]]}

    def close(self) -> None:
        if self._wrapper is not None:
            self._shutter.close()
            self._wrapper.close()
