"""RoboTwin 2.0: 50 tasks for two arms, Easy and Hard, from the official checkout."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from praxis_contracts import ActionSpec, Contract, PraxisError
from praxis_eval.checkouts import Checkout, download_archive
from praxis_eval.diagnostics.thresholds import Thresholds
from praxis_eval.drivers import Driver, Protocol, Settings, Simulator, vulkan
from praxis_eval.drivers.robotwin.tasks import ONLY_BLOCKS, TASKS
from praxis_eval.episodes import COLLECTION_SEEDS

CAMERAS = ("head_camera", "left_camera", "right_camera")
ROBOT = "assets/embodiments/aloha-agilex"

_AN_OBJECT = "assets/objects/001_bottle"
_SEED_BLOCK = 100_000
_ARMS = {
    "qpos": (*(f"joint{i}" for i in range(1, 7)), "open"),
    "ee": ("x", "y", "z", "qw", "qx", "qy", "qz", "open"),
}


class RoboTwinSettings(Settings):
    scenes: Literal["clean", "randomized"] = "clean"
    actions: Literal["qpos", "ee"] = "qpos"
    instructions: Literal["unseen", "seen"] = "unseen"
    quality: Literal["full", "draft"] = "full"
    """A draft is rasterized, and plans with plain inverse kinematics in place of cuRobo."""


class RoboTwinDriver(Driver):
    settings_type = RoboTwinSettings
    settings: RoboTwinSettings
    protocols: ClassVar = {
        "easy": Protocol(),
        "hard": Protocol(settings={"scenes": "randomized"}),
        "draft": Protocol(settings={"quality": "draft"}, comparable=False),
    }
    python = "3.10"
    requirements = (
        *("sapien==3.0.0b1", "mplib==0.2.1", "torch==2.4.1", "numpy==1.26.4", "scipy==1.10.1"),
        *("toppra==0.6.3", "transforms3d==0.4.2", "trimesh==4.4.3", "open3d==0.18.0"),
        *("gymnasium==0.29.1", "setuptools<81", "h5py", "huggingface-hub", "imageio", "pyyaml"),
    )
    checkout: ClassVar[Checkout] = Checkout(
        "robotwin",
        "https://github.com/RoboTwin-Platform/RoboTwin",
        None,
        ("envs/robot", "envs/camera", "envs/utils", "description/utils", "envs"),
    )
    episodes = 100
    reset_seconds = 600
    screens = True
    thresholds = Thresholds(low_motion=0.002, reversal=0.005, reach=0.15, place=0.08)
    _limits: Mapping[str, int] = {task: about.steps for task, about in TASKS.items()}

    def tasks(self) -> Mapping[str, str | None]:
        return dict.fromkeys(TASKS)

    def simplest_task(self) -> str:
        return "stack_blocks_two"

    def has_expert(self, task: str) -> bool:
        return True

    def first_seed(self, seed: int) -> int:
        if (seed + 2) * _SEED_BLOCK > COLLECTION_SEEDS:
            raise PraxisError("RoboTwin starts at 100,000 × (1 + seed). Use a seed up to 10,000.")
        return _SEED_BLOCK * (1 + seed)

    def contract(self, task: str) -> Contract:
        kind = self.settings.actions
        names = [f"{side}_{name}" for side in ("left", "right") for name in _ARMS[kind]]
        gripper = np.array([name.endswith("open") for name in names])
        low, high = np.where(gripper, 0, -np.inf), np.where(gripper, 1, np.inf)
        action = ActionSpec([len(names)], "float32", low, high, f"robotwin-{kind}-open", names)
        return Contract(dict.fromkeys(CAMERAS, (240, 320)), len(names), action)

    def max_steps(self, task: str) -> int:
        return self._limits[task]

    def builds(self) -> Sequence[str]:
        if self.settings.quality == "draft":
            return ()
        if not shutil.which("nvcc"):
            raise PraxisError(
                "RoboTwin's planner cuRobo needs a GPU and CUDA's nvcc on the PATH. Without them, "
                "run `praxis-eval setup robotwin --protocol draft`."
            )
        return ["nvidia-curobo @ git+https://github.com/NVlabs/curobo.git@v0.7.8"]

    def _lacking(self) -> list[str]:
        needed = {"embodiments": "aloha-agilex/config.yml", "objects": "objaverse/list.json"}
        if self.settings.quality == "full":
            needed["objects"] = "001_bottle"
        if self.settings.scenes == "randomized":
            needed |= {"objects": "001_bottle", "background_texture": "unseen"}
        assets = self.checkout.root() / "assets"
        return [name for name, sign in needed.items() if not (assets / name / sign).exists()]

    def download(self) -> None:
        vulkan.install_driver()
        root = self.checkout.root()
        for name in self._lacking():
            download_archive(
                "TianxingChen/RoboTwin2.0", f"{name}.zip", name, root / "assets" / name
            )
        for template in root.glob(f"{ROBOT}/*_tmp.yml"):  # cuRobo needs absolute paths.
            config = template.with_name(template.name.replace("_tmp", ""))
            if self.settings.quality == "full" and not config.exists():
                text = template.read_text(encoding="utf-8").replace("${ASSETS_PATH}", str(root))
                config.write_text(text, encoding="utf-8")

    def inspect(self) -> Mapping[str, str]:
        if lacking := self._lacking():
            draft = self.settings.quality == "draft"
            raise PraxisError(
                f"{Path(self.checkout.root(), 'assets', lacking[0])} is missing or partial. Run "
                f"`praxis-eval setup robotwin{' --protocol draft' * draft}` (up to 15 GB)."
            )
        vulkan.select_driver("robotwin")
        from praxis_eval.drivers.robotwin import upstream

        versions = upstream.load(self.checkout.activate(), self.settings.quality == "draft")
        self._limits = upstream.config("_eval_step_limit")
        return versions

    def require(self, task: str) -> None:
        if task not in ONLY_BLOCKS and not (self.checkout.root() / _AN_OBJECT).exists():
            raise PraxisError(
                f"{task} needs RoboTwin's objects. Run `praxis-eval setup robotwin`, or unzip its "
                f"objects.zip in {self.checkout.root() / 'assets'}."
            )

    def open(self, task: str) -> Simulator:
        from praxis_eval.drivers.robotwin.simulator import RoboTwinSimulator

        return RoboTwinSimulator(task, self.settings, self.checkout.version())
