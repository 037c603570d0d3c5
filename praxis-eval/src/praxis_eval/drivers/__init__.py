"""The interface between a benchmark and the engine. A driver owns meaning, never scheduling."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from praxis_contracts import Contract, PraxisError
from praxis_contracts.plugins import Plugins
from praxis_eval.checkouts import Checkout
from praxis_eval.diagnostics.thresholds import Thresholds
from praxis_eval.episodes import Episode

DRIVERS = Plugins("benchmark", "praxis_eval.drivers")


class Settings(BaseModel):
    """Everything about a benchmark that a user may change, and that can move a score."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class Protocol:
    """A named set of settings. Raise its version whenever its episodes change."""

    version: int = 1
    settings: Mapping[str, Any] = field(default_factory=dict)
    comparable: bool = True
    """Whether scores may be set beside published ones."""


class Step(NamedTuple):
    """An episode is scored on its last `success` that is not None. So where success at any step
    counts, `over` must be true with it. `instruction` is for a task whose instruction moves on."""

    reward: float
    success: bool | None
    over: bool
    instruction: str | None = None


class Simulator(ABC):
    """One task's scene. It lives in a worker process, which holds no other scene."""

    @abstractmethod
    def reset(self, episode: Episode) -> str:
        """Start from `episode.index` and `episode.seed` alone, and return the instruction."""

    @abstractmethod
    def step(self, action: np.ndarray) -> Step:
        """Play one action, which is finite and in bounds. Render nothing."""

    @abstractmethod
    def state(self) -> np.ndarray:
        """The robot's state as a policy may see it."""

    def images(self, cameras: Sequence[str]) -> Mapping[str, np.ndarray]:
        """Render these cameras for the latest step, without changing what happens next."""
        return {}

    def objects(self) -> Mapping[str, np.ndarray]:
        """Positions for the trace: `hand`, `target`, `goal` (3 each), `distractors` (N × 3), and
        any poses under other names. Leave out what the task does not have."""
        return {}

    def expert(self) -> np.ndarray:
        """The next action of a scripted solution, if the driver's `has_expert` says so."""
        raise PraxisError("this benchmark has no expert.")

    def accepts(self, episode: Episode) -> bool:
        """If the driver `screens`: whether this seed counts. The answer must never change."""
        return True

    def close(self) -> None:  # noqa: B027
        """Free the scene."""


def python_between(oldest: int, newest: int) -> str | None:
    """For `Driver.python`, where the pins have builds for Python 3.`oldest` to 3.`newest`."""
    return None if oldest <= sys.version_info.minor <= newest else f"3.{newest}"


class Driver(ABC):
    """A benchmark. Import the simulator inside the methods: the main process may not have it."""

    settings_type: ClassVar[type[Settings]] = Settings
    protocols: ClassVar[Mapping[str, Protocol]] = {"standard": Protocol()}
    """The first is the default."""
    requirements: ClassVar[Sequence[str]] = ()
    """Pins. Where they are not met, `praxis-eval setup` builds an environment that meets them."""
    python: ClassVar[str | None] = None
    """The Python version that the simulator needs, such as "3.10"."""
    checkout: ClassVar[Checkout | None] = None
    """The repository that it runs from, where it is no package."""
    episodes: ClassVar[int] = 50
    """The usual number for each task."""
    reset_seconds: ClassVar[float] = 0
    """Allowed for a reset, where that is longer than the run's timeout."""
    screens: ClassVar[bool] = False
    """Only seeds that the simulator `accepts` count as episodes."""
    own_instructions: ClassVar[bool] = False
    """`instruction` works without the simulator, so `check` need not start one."""
    thresholds: ClassVar[Thresholds] = Thresholds()
    takes_argument: ClassVar[bool] = False

    def __init__(self, settings: Any, argument: str = "") -> None:
        self.settings = settings
        self.argument = argument
        """What follows the colon in `name:argument`."""

    # These are called in the main process.

    @abstractmethod
    def tasks(self) -> Mapping[str, str | None]:
        """Each task's name, and the group that it is also reported in."""

    def default_tasks(self) -> Sequence[str]:
        return list(self.tasks())

    def simplest_task(self) -> str:
        """A task or a group. `doctor` asks for it, so it needs no assets that are optional."""
        return self.default_tasks()[0]

    def starts(self, task: str) -> int | None:
        """The number of start states, where they are a fixed list."""
        return None

    def has_expert(self, task: str) -> bool:
        return False

    def first_seed(self, seed: int) -> int | None:
        """Where the benchmark says which seeds the run's `seed` stands for. They count up."""
        return None

    def builds(self) -> Sequence[str]:
        """What `setup` compiles against the installed `requirements`."""
        return ()

    def film_settings(self) -> Mapping[str, Any]:
        """Overrides for a video that people watch. They must not change the physics."""
        return {}

    @abstractmethod
    def contract(self, task: str) -> Contract: ...

    @abstractmethod
    def max_steps(self, task: str) -> int: ...

    # These are called in the simulator's environment.

    def instruction(self, task: str) -> str | None:
        """The task's instruction, where all its episodes share one."""
        return None

    def inspect(self) -> Mapping[str, str]:
        """Raise PraxisError with the fix if assets or the renderer are missing. Return versions
        to record beside those of `requirements`, and the `renderer`."""
        return {}

    def require(self, task: str) -> None:  # noqa: B027
        """Raise PraxisError with the fix if this task needs assets that others do not."""

    def download(self) -> None:  # noqa: B027
        """Get the assets."""

    @abstractmethod
    def open(self, task: str) -> Simulator: ...
