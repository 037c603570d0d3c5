"""LIBERO: five suites of tabletop tasks for a Panda arm, on `hf-libero`."""

import functools
import json
import os
import pickle
import runpy
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from importlib import util
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from praxis_contracts import ActionSpec, Contract, PraxisError
from praxis_eval.diagnostics.thresholds import Thresholds
from praxis_eval.drivers import Driver, Protocol, Settings, Simulator, python_between
from praxis_eval.drivers.mujoco_cameras import renderer

CAMERAS = {"image": "agentview", "image2": "robot0_eye_in_hand"}

_LIMITS = {
    "libero_spatial": 220,
    "libero_object": 280,
    "libero_goal": 300,
    "libero_10": 520,
    "libero_90": 400,
}
_ACTION = ActionSpec(
    [7], "float32", -1, 1, "libero-delta-pose-close", ["dx", "dy", "dz", "rx", "ry", "rz", "close"]
)
_ASSET_FILES = 585


class LiberoSettings(Settings):
    image_size: int = Field(256, ge=16, le=2048)
    limits: Literal["openpi", "lerobot"] = "openpi"
    """LeRobot gives the spatial suite 280 steps."""


class LiberoDriver(Driver):
    settings_type = LiberoSettings
    settings: LiberoSettings
    protocols: ClassVar = {
        "standard": Protocol(),
        "lerobot": Protocol(settings={"image_size": 360, "limits": "lerobot"}),
    }
    # MuJoCo 3.3.3 darkens the floors, and 3.4.0 tips a bowl over.
    requirements: ClassVar[Sequence[str]] = (
        "hf-libero==0.1.6",
        "robosuite==1.4.0",
        "mujoco==3.3.0",
    )
    python = python_between(10, 13)
    reset_seconds = 120
    thresholds = Thresholds(reach=0.12, place=0.08)

    def tasks(self) -> Mapping[str, str | None]:
        return {
            f"{suite}/{number}": suite
            for suite in _LIMITS
            for number in range(90 if suite == "libero_90" else 10)
        }

    def default_tasks(self) -> Sequence[str]:
        return [suite for suite in _LIMITS if suite != "libero_90"]

    def starts(self, task: str) -> int:
        return 50

    def contract(self, task: str) -> Contract:
        size = self.settings.image_size
        return Contract(dict.fromkeys(CAMERAS, (size, size)), 8, _ACTION, 20)

    def max_steps(self, task: str) -> int:
        suite = task.partition("/")[0]
        longer = (suite, self.settings.limits) == ("libero_spatial", "lerobot")
        return 280 if longer else _LIMITS[suite]

    def instruction(self, task: str) -> str:
        """LIBERO's `task.language`, which is the file's name and not the wording inside it."""
        return wording(_file(task).name)

    def inspect(self) -> Mapping[str, str]:
        if (found := _count_assets()) < _ASSET_FILES:
            raise PraxisError(
                f"{_assets()} holds {found} of LIBERO's {_ASSET_FILES} asset files. "
                "Run `praxis-eval setup libero` to download them (405 MB)."
            )
        return {"renderer": renderer()}

    def download(self) -> None:
        if _count_assets() < _ASSET_FILES:
            from huggingface_hub import snapshot_download

            snapshot_download("lerobot/libero-assets", repo_type="dataset", local_dir=_assets())

    def open(self, task: str) -> Simulator:
        configure(_assets())
        from praxis_eval.drivers.libero_simulator import LiberoSimulator

        file = _file(task)
        problem = _package() / "bddl_files" / f"{file}.bddl"
        starts = read_starts(_package() / "init_files" / f"{file}.pruned_init")
        return LiberoSimulator(problem, starts, self.instruction(task), self.settings.image_size)


def wording(file_name: str) -> str:
    return " ".join(word for word in file_name.split("_") if not word[0].isupper())


def _assets() -> Path:
    return Path(os.environ.get("LIBERO_ASSETS") or Path.home() / ".cache" / "libero" / "assets")


def _count_assets() -> int:
    files = (path.relative_to(_assets()) for path in _assets().rglob("*") if path.is_file())
    return sum(not path.parts[0].startswith(".") for path in files)  # Not the Hub's own notes.


def _package() -> Path:
    spec = util.find_spec("libero")
    assert spec is not None and spec.submodule_search_locations
    return Path(next(iter(spec.submodule_search_locations)), "libero")


@functools.cache
def _task_names() -> dict[str, list[str]]:
    # Read as a file: importing `libero.libero.benchmark` would load torch.
    path = _package() / "benchmark" / "libero_suite_task_map.py"
    return runpy.run_path(str(path))["libero_task_map"]


def _file(task: str) -> Path:
    suite, _, number = task.partition("/")
    return Path(suite, _task_names()[suite][int(number)])


def read_starts(path: Path) -> np.ndarray:
    """The NumPy array that LIBERO's own package stores with `torch.save`, read without torch."""
    with zipfile.ZipFile(path) as archive:
        name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
        return np.asarray(pickle.loads(archive.read(name)))


@functools.cache
def configure(assets: Path) -> None:
    """Import LIBERO without its question on the terminal and its files in the home folder."""
    folder = Path(tempfile.mkdtemp(prefix="libero-"))  # A worker's are removed when it ends.
    (folder / "config.yaml").write_text(json.dumps({"assets": str(assets)}), encoding="utf-8")
    os.environ["LIBERO_CONFIG_PATH"] = str(folder)
    import libero.libero

    libero.libero._assets_path_cache = str(assets)
