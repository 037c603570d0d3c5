"""Import RoboTwin's checkout, and read its settings."""

import os
import random
import sys
from importlib import import_module, metadata
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import yaml

from praxis_contracts import PraxisError
from praxis_eval.drivers import vulkan
from praxis_eval.drivers.robotwin import ROBOT

_CUROBO = ("", ".types", ".types.math", ".types.robot", ".util", ".wrap.reacher.motion_gen")


def load(root: Path, draft: bool) -> dict[str, str]:
    """Returns the versions to record."""
    os.chdir(root)  # It names its assets from there.
    import sapien

    versions = {"renderer": vulkan.renderer(sapien.render.SapienRenderer)}
    vulkan.watch_meshes(sapien.ActorBuilder)
    if not draft:
        try:
            return versions | {"curobo": metadata.version("nvidia-curobo")}
        except metadata.PackageNotFoundError:
            raise PraxisError(
                "this protocol plans with cuRobo. Run `praxis-eval setup robotwin` on a machine "
                "with a GPU, or use `--protocol draft`."
            ) from None
    from praxis_eval.drivers.robotwin.planner import set_planner

    # Its robot imports cuRobo whichever planner it uses, and its scenes ask for ray tracing.
    sys.modules.update({f"curobo{name}": mock.MagicMock() for name in _CUROBO})
    import_module("envs.robot.robot").Robot.set_planner = set_planner
    sapien.render.set_camera_shader_dir("default")
    sapien.render.set_camera_shader_dir = lambda name: None
    return versions


def config(name: str) -> dict[str, Any]:
    return yaml.safe_load(Path(import_module("envs").CONFIGS_PATH, f"{name}.yml").read_bytes())


def scene_arguments(task: str, scenes: str) -> dict[str, Any]:
    """What its own evaluation passes to `setup_demo`."""
    robot = yaml.safe_load(Path(ROBOT, "config.yml").read_bytes())
    return config(f"demo_{scenes}") | {
        "task_name": task,
        "is_test": True,
        "render_freq": 0,
        "dual_arm_embodied": True,
        **{f"{side}_robot_file": f"./{ROBOT}/" for side in ("left", "right")},
        **{f"{side}_embodiment_config": robot for side in ("left", "right")},
    }


def instruction(task: str, placeholders: dict[str, str], kind: str, seed: int) -> str:
    """Upstream's sentences come from Python's generator, which it leaves unseeded."""
    generate = import_module("description.utils.generate_episode_instructions")
    random.seed(seed)
    sentences = generate.generate_episode_descriptions(task, [placeholders], 100)[0][kind]
    return sentences[np.random.default_rng(seed).integers(len(sentences))]
