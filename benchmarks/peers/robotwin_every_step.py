"""RoboTwin's own loop, with `get_obs` at every step: ACTIONS.npy SEED OUT.npz.

It takes from Praxis only what lets it run without a GPU: the draft's shader and planner.
"""

import importlib
import sys

import numpy as np

from praxis_eval.drivers import vulkan
from praxis_eval.drivers.robotwin import CAMERAS, RoboTwinDriver, upstream

TASK = "stack_blocks_two"

actions, seed, out = np.load(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
vulkan.select_driver("robotwin")
upstream.load(RoboTwinDriver.checkout.activate(), draft=True)
env = getattr(importlib.import_module(f"envs.{TASK}"), TASK)()
env.setup_demo(now_ep_num=0, seed=seed, eval_mode=True, **upstream.scene_arguments(TASK, "clean"))
history = []
for action in actions:
    seen = env.get_obs()
    pictures = [seen["observation"][camera]["rgb"] for camera in CAMERAS]
    history.append((pictures, seen["joint_action"]["vector"], env.block1.get_pose().p))
    env.take_action(action)
np.savez(out, **dict(zip(("pictures", "states", "block"), zip(*history, strict=True), strict=True)))
