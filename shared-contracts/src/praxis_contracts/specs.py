"""What a benchmark offers, and what a policy requires of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from praxis_contracts.errors import ContractError

MAX_DIMENSIONS = 4096


class ActionSpec:
    """One step's action: a bounded vector, and what its values mean.

    `convention` names the meaning (frame, units, gripper sign). Two action spaces of one shape are
    interchangeable only if their conventions are equal.
    """

    def __init__(
        self,
        shape: Sequence[int],
        dtype: str = "float32",
        minimum: ArrayLike = -np.inf,
        maximum: ArrayLike = np.inf,
        convention: str = "unspecified",
        names: Sequence[str] = (),
    ) -> None:
        if len(shape) != 1 or not 1 <= shape[0] <= MAX_DIMENSIONS:
            raise ContractError(
                f"an action is a vector of 1 to {MAX_DIMENSIONS} values, not of shape {shape}."
            )
        self.shape = (int(shape[0]),)
        self.dtype = np.dtype(dtype).name
        self.minimum = np.broadcast_to(np.array(minimum, self.dtype), self.shape)
        self.maximum = np.broadcast_to(np.array(maximum, self.dtype), self.shape)
        self.convention = convention
        self.names = tuple(names) or tuple(f"a{i}" for i in range(self.dim))
        if len(self.names) != self.dim or not np.all(self.minimum <= self.maximum):
            raise ContractError("each action dimension needs one name and minimum <= maximum.")

    @property
    def dim(self) -> int:
        return self.shape[0]

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, which has no infinity: a missing bound is null."""
        return {
            "shape": list(self.shape),
            "dtype": self.dtype,
            "minimum": [float(v) if np.isfinite(v) else None for v in self.minimum],
            "maximum": [float(v) if np.isfinite(v) else None for v in self.maximum],
            "convention": self.convention,
            "names": list(self.names),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> ActionSpec:
        low = [-np.inf if v is None else v for v in data["minimum"]]
        high = [np.inf if v is None else v for v in data["maximum"]]
        return cls(data["shape"], data["dtype"], low, high, data["convention"], data["names"])

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, ActionSpec) and self.to_dict() == other.to_dict()
        )

    def __hash__(self) -> int:
        return hash((self.shape, self.convention))

    def __repr__(self) -> str:
        return f"ActionSpec({', '.join(f'{k}={v!r}' for k, v in self.to_dict().items())})"


@dataclass(frozen=True)
class Contract:
    """Everything that a benchmark shows to a policy and accepts from it."""

    cameras: Mapping[str, tuple[int, int]]
    """Each camera's (height, width)."""
    state_dim: int
    action: ActionSpec
    rate_hz: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            "cameras": {name: list(size) for name, size in self.cameras.items()},
            "state_dim": self.state_dim,
            "action": self.action.to_dict(),
            "rate_hz": self.rate_hz,
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Contract:
        cameras = {name: (size[0], size[1]) for name, size in data["cameras"].items()}
        action = ActionSpec.from_dict(data["action"])
        return cls(cameras, data["state_dim"], action, data["rate_hz"])


@dataclass(frozen=True)
class PolicySpec:
    """What a policy requires. A field left as None accepts anything."""

    cameras: Sequence[str] | None = None
    """The only cameras that are rendered for it."""
    state_dim: int | None = None
    action_dim: int | None = None
    convention: str | None = None
    rate_hz: float | None = None
    execute: int | None = None
    """The number of steps that must be played from each chunk."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
