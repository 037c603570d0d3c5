"""The objective axis: how a backbone's states become actions, and the loss that teaches it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor, nn

from praxis_vla.axis import Axis, MemberConfig
from praxis_vla.backbones import Backbone, BackboneConfig, Prefix, States
from praxis_vla.codecs import Codec, Properties
from praxis_vla.noise import Noise

OBJECTIVES = Axis("objective")


class ObjectiveConfig(MemberConfig):
    needs_codec: ClassVar[bool]
    steerable: ClassVar[bool] = False
    """It has a `geometry`, and `losses` and `predict` take a `steer`."""
    acts_on_tokens: ClassVar[bool] = True
    """Otherwise its tokens only teach, and need not decode to actions."""

    def facts(self, codec: Properties | None, backbone: BackboneConfig) -> dict[str, Any]:
        """What follows from this pairing, for `check`. Raise ImpossibleCell if it cannot work."""
        return {}


@dataclass
class Targets:
    chunks: Tensor  # (B, H, D), normalized
    tokens: Tensor | None  # (B, L), if the cell has a codec
    progress: float = 1.0
    """The share of training that is done."""


@dataclass
class Prediction:
    chunks: Tensor  # (B, H, D), normalized
    extras: dict[str, Tensor] = field(default_factory=dict)
    """A row for each sample. They go to the traces."""
    streams: dict[str, Tensor] = field(default_factory=dict)
    """Activations (B, any) for the analysis of features: `current`, `action` and `future`."""


@dataclass(frozen=True)
class Geometry:
    """Of an expert that can be steered."""

    context_width: int
    width: int
    depth: int
    horizon: int
    dim: int


@dataclass
class Steering:
    """The hooks of the flow lane. As it is made, it changes nothing."""

    context: Callable[[Tensor], Tensor] = lambda states: states
    """Applied to each layer's states (B, P, W) that the expert reads."""
    tokens: Tensor | None = None  # (B, n, width), beside the chunk's
    gates: Tensor | None = None  # (depth,): how much of them each layer lets the chunk read
    bias: Tensor | float = 0.0  # Added to the noisy chunk's embedding (B, H, width)
    losses: dict[str, Tensor] = field(default_factory=dict)  # (B,) each, added to the loss
    extras: dict[str, Tensor] = field(default_factory=dict)
    streams: dict[str, Tensor] = field(default_factory=dict)


Steer = Callable[[States], Steering]


def unsteered(states: States) -> Steering:
    return Steering()


class Objective(nn.Module, ABC):
    """It is handed the backbone and the codec at each call, and must not keep them as modules."""

    config_type: ClassVar[type[ObjectiveConfig]]
    geometry: Geometry

    def __init__(
        self, config: Any, backbone: Backbone, codec: Properties | None, horizon: int, dim: int
    ) -> None:
        super().__init__()
        self.config = config

    def repeated(self) -> list[nn.Module]:
        """Parts that run many times in a query, on the same shapes. They are worth compiling."""
        return []

    def record_graphs(self) -> None:
        """Under `compile` on a GPU: wrap what `predict` does on the device alone in `Replayed`."""

    @abstractmethod
    def losses(
        self, backbone: Backbone, prefix: Prefix, targets: Targets, noise: Noise
    ) -> dict[str, Tensor]:
        """Each (B,). `loss` is minimized, and the others are only logged."""

    @abstractmethod
    def predict(
        self, backbone: Backbone, prefix: Prefix, codec: Codec | None, noise: Noise
    ) -> Prediction: ...
