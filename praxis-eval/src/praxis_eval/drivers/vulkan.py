"""What the SAPIEN benchmarks share: a Vulkan driver, and an ear for meshes that are missing."""

import ctypes
import functools
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from praxis_contracts.errors import PraxisError, describe
from praxis_eval.checkouts import home

_missing: list[str] = []


def _software_driver() -> Path | None:
    return next((home() / "vulkan").glob("share/vulkan/icd.d/lvp_icd*.json"), None)


def _needs_software_driver() -> bool:
    return not (os.environ.get("VK_ICD_FILENAMES") or shutil.which("nvidia-smi"))


def install_driver() -> None:
    """Without a GPU: Mesa's lavapipe. The one in Debian 12 is too old for SAPIEN."""
    if not _needs_software_driver() or _software_driver():
        return
    manager = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    create = ["create", "-qy", "-p", str(home() / "vulkan"), "--override-channels"]
    packages = ["-c", "conda-forge", "mesa-lavapipe>=25", "libvulkan-loader"]
    if manager is None or subprocess.run([manager, *create, *packages]).returncode:
        raise PraxisError(
            "without a GPU, SAPIEN needs conda-forge's mesa-lavapipe. Install micromamba and run "
            "this again, or set VK_ICD_FILENAMES to a Vulkan driver's JSON file."
        )


def select_driver(benchmark: str) -> None:
    """Call it before importing SAPIEN."""
    if _needs_software_driver():
        if (driver := _software_driver()) is None:
            raise PraxisError(f"there is no Vulkan driver. Run `praxis-eval setup {benchmark}`.")
        os.environ["VK_ICD_FILENAMES"] = str(driver)
        ctypes.CDLL(str(home() / "vulkan/lib/libvulkan.so.1"))  # SAPIEN 2 brings none.


def renderer(start: Callable[[], object]) -> str:
    try:
        start()
    except RuntimeError as error:
        raise PraxisError(
            f"SAPIEN cannot render ({describe(error)}). Install your GPU's Vulkan driver and "
            "`libvulkan1`, or set VK_ICD_FILENAMES to the driver's JSON file."
        ) from error
    return f"Vulkan, {Path(os.environ.get('VK_ICD_FILENAMES', 'the system driver')).stem}"


@functools.cache
def watch_meshes(builder: type) -> None:
    """SAPIEN only logs a mesh that it cannot find, and then objects fall through the table."""

    def watching(add: Any) -> Any:
        def checked(self: Any, filename: Any, *arguments: Any, **options: Any) -> Any:
            if not (Path(filename).is_file() and Path(filename).stat().st_size):
                _missing.append(str(filename))
            return add(self, filename, *arguments, **options)

        return checked

    for name in dir(builder):
        if name.startswith("add_") and name.endswith("_from_file"):
            setattr(builder, name, watching(getattr(builder, name)))


def require_meshes(benchmark: str, *also_missing: str) -> None:
    """Call it after building a scene, whose own code may swallow errors."""
    if lacking := [*_missing, *also_missing]:
        _missing.clear()
        raise PraxisError(
            f"the scene lacks the mesh {lacking[0]}. Run `praxis-eval setup {benchmark}`, or "
            "restore the file."
        )
