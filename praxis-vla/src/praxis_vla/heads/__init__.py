"""The head axis: additions that steer an objective's flow lane.

A head has two parts. Its advisor is fitted in a stage of its own and then frozen: it takes notes
on each observation, which are cached for training and taken live in rollouts. The rest trains with
the cell, and turns notes into steering.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from praxis_contracts import Contract, Observation
from praxis_vla.axis import Axis, MemberConfig
from praxis_vla.backbones import States
from praxis_vla.data.lessons import Lessons
from praxis_vla.dino import DinoConfig
from praxis_vla.noise import Noise
from praxis_vla.objectives import Geometry, Steering

HEADS = Axis("head", optional=True)

Notes = dict[str, Tensor]
Memory = dict[str, Any]
"""One episode's. It starts empty."""


class HeadConfig(MemberConfig):
    def facts(self) -> dict[str, Any]:
        """The stages and the parameters that it adds, for `check`."""
        return {}

    def eyes(self) -> DinoConfig | None:
        """The features that its advisor reads, if any."""
        return None

    def advisor_settings(self) -> dict[str, Any]:
        """All that its advisor depends on. Cells that agree share one."""
        return self.dump()

    def source(self) -> str:
        """The identity of anything else that it consults."""
        return ""

    def paced(self, execute: int) -> Self:
        """Told the steps between the queries of the study's rollouts."""
        return self

    def pace(self, horizon: int) -> int | None:
        """The steps between queries that it must have, if it keeps a history."""
        return None

    def check_contract(self, data: Contract) -> None:
        """Raise PraxisError if it cannot work on such data. Load no model."""


@dataclass
class Seen:
    """A batch of observations in a rollout. Tensors are normalized."""

    observations: Sequence[Observation]
    features: Tensor | None  # (B, C, T, W), if the head has eyes
    state: Tensor  # (B, S)
    executed: Sequence[Tensor]  # (steps since the last query, D) each
    seeds: Sequence[Sequence[int]]
    scaling: Any
    """`scaling(actions)` normalizes raw ones."""


class Advisor(nn.Module, ABC):
    def __init__(
        self, config: Any, contract: Contract, horizon: int, features: tuple[int, ...], source: str
    ) -> None:
        """`features` is the shape (C, T, W) of what its eyes give."""
        super().__init__()
        self.config, self.contract, self.horizon = config, contract, horizon

    @abstractmethod
    def fit(self, lessons: Lessons) -> Iterator[Notes]:
        """Learn from the training episodes, then give notes on all pictured rows, in order."""

    @abstractmethod
    def advise(self, seen: Seen, memories: Sequence[Memory]) -> Notes: ...

    def quality(self, lessons: Lessons) -> dict[str, float]:
        """Figures from the held-out episodes, for the report."""
        return {}


class Head(nn.Module, ABC):
    config_type: ClassVar[type[HeadConfig]]

    @staticmethod
    @abstractmethod
    def advisor_type(config: Any) -> type[Advisor] | None: ...

    def __init__(self, config: Any, geometry: Geometry) -> None:
        """Start its outputs at zero, so that a fresh head changes no action."""
        super().__init__()
        self.config, self.geometry = config, geometry

    @abstractmethod
    def steer(
        self,
        states: States,
        notes: Notes,
        advisor: Any,
        memories: Sequence[Memory],
        lesson: tuple[Tensor, Noise] | None,
    ) -> Steering:
        """`lesson` is the true chunks and the noise in training, and None in a rollout."""
