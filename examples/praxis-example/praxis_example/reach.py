"""Reach: move a white dot to the red or the blue one, whichever the instruction names."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from praxis_contracts import ActionSpec, Contract
from praxis_eval.drivers import Driver, Protocol, Settings, Simulator, Step
from praxis_eval.episodes import Episode

COLOURS = {"red": (255, 0, 0), "blue": (0, 0, 255), "hand": (255, 255, 255)}
SIZE = 32


class ReachSettings(Settings):
    tolerance: float = Field(0.1, gt=0)


class ReachDriver(Driver):
    settings_type = ReachSettings
    protocols: ClassVar = {"standard": Protocol(), "exact": Protocol(settings={"tolerance": 0.02})}

    def tasks(self) -> Mapping[str, str | None]:
        return {"red": None, "blue": None}  # Neither is in a group.

    def contract(self, task: str) -> Contract:
        action = ActionSpec([2], "float32", -1, 1, "reach-delta-xy", ["dx", "dy"])
        return Contract({"top": (SIZE, SIZE)}, state_dim=2, action=action, rate_hz=10)

    def max_steps(self, task: str) -> int:
        return 30

    def has_expert(self, task: str) -> bool:
        return True

    def open(self, task: str) -> Simulator:
        return ReachSimulator(task, self.settings.tolerance)


class ReachSimulator(Simulator):
    def __init__(self, goal: str, tolerance: float) -> None:
        self.goal, self.tolerance = goal, tolerance

    def reset(self, episode: Episode) -> str:
        generator = np.random.default_rng(episode.seed)
        self.dots = {name: generator.uniform(-0.9, 0.9, 2) for name in COLOURS}
        return f"touch the {self.goal} dot"

    def step(self, action: np.ndarray) -> Step:
        self.dots["hand"] = np.clip(self.dots["hand"] + 0.1 * action, -0.9, 0.9)
        distance = float(np.linalg.norm(self.dots["hand"] - self.dots[self.goal]))
        solved = distance < self.tolerance
        return Step(reward=-distance, success=solved, over=solved)  # Success at any step counts.

    def state(self) -> np.ndarray:
        return self.dots["hand"]

    def images(self, cameras: Sequence[str]) -> Mapping[str, np.ndarray]:
        image = np.zeros((SIZE, SIZE, 3), np.uint8)
        for name, position in self.dots.items():
            column, row = ((position + 1) / 2 * SIZE).astype(int)
            image[row - 1 : row + 2, column - 1 : column + 2] = COLOURS[name]
        return {"top": image}

    def objects(self) -> Mapping[str, np.ndarray]:
        hand, goal = (np.append(self.dots[name], 0) for name in ("hand", self.goal))
        return {"hand": hand, "target": hand, "goal": goal}

    def expert(self) -> np.ndarray:
        return np.clip(10 * (self.dots[self.goal] - self.dots["hand"]), -1, 1)
