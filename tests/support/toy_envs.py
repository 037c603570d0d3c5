"""Gymnasium environments that misbehave on request. Workers import this as `gym:toy_envs:ID`."""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from toy_data import FOUR_COLOURS


class Point(gym.Env):
    """Move a point to the origin. The seed in TOY_SEED, or every seed, meets the `fault`."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = spaces.Box(-1, 1, (2,), np.float32)

    def __init__(self, fault=None):
        self.fault = fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        self.unlucky = os.environ.get("TOY_SEED", str(seed)) == str(seed)
        if self.fault == "hang-in-reset":
            time.sleep(600)
        return self.observe(), {}

    def observe(self):
        return self.position.copy()

    def step(self, action):
        if not self.action_space.contains(action):
            os._exit(99)
        self.misbehave()
        self.position += np.float32(0.1) * action
        solved = bool(np.abs(self.position).max() < 0.1)
        info = {} if self.fault == "silent" else {"is_success": solved}
        return self.observe(), -float(np.abs(self.position).sum()), False, False, info

    def misbehave(self):
        if not self.unlucky:
            return
        if self.fault == "once" and not (flag := Path(os.environ["TOY_FLAG"])).exists():
            flag.touch()
            os._exit(1)
        if self.fault == "raise":
            raise RuntimeError("the arm fell off")
        if self.fault == "exit":
            os._exit(3)
        if self.fault == "nan":
            self.position[:] = np.nan
        time.sleep({"hang": 600, "slow": 0.02}.get(self.fault, 0))


class Seen(Point):
    """With two cameras. `counter` shows how many steps have been played."""

    observation_space = spaces.Dict(
        state=Point.observation_space,
        front=spaces.Box(0, 255, FOUR_COLOURS.shape, np.uint8),
        counter=spaces.Box(0, 255, (4, 4, 3), np.uint8),
    )
    steps = 0

    def reset(self, **options):
        self.steps = -1
        return super().reset(**options)

    def observe(self):
        self.steps += 1
        counter = np.full((4, 4, 3), self.steps, np.uint8)
        return {"state": self.position.copy(), "front": FOUR_COLOURS, "counter": counter}


class Switch(gym.Env):
    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(3, start=1)

    def reset(self, *, seed=None, options=None):
        return 2, {"task": "<b>press</b> three"}

    def step(self, action):
        assert self.action_space.contains(action)
        return 0, 0.0, True, False, {"success": action == 3}


gym.register("Point-v0", Point, max_episode_steps=20)
gym.register("Seen-v0", Seen, max_episode_steps=20)
gym.register("Switch-v0", Switch)
for fault in ("raise", "exit", "hang", "hang-in-reset", "once", "nan", "slow", "silent"):
    gym.register(f"{fault}-v0", Point, max_episode_steps=20, kwargs={"fault": fault})
