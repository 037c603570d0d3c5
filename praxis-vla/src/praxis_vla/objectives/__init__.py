"""The objective axis: how a backbone's states become actions, and the loss that teaches it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor, nn

from praxis_vla.axis import Axis, MemberConfig
from praxis_vla.backbones import Backbone, BackboneConfig, Prefix
from praxis_vla.codecs import Codec, Properties
from praxis_vla.noise import Noise

OBJECTIVES = Axis("objective")


class ObjectiveConfig(MemberConfig):
    needs_codec: ClassVar[bool]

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


class Objective(nn.Module, ABC):
    """It is handed the backbone and the codec at each call, and must not keep them as modules."""

    config_type: ClassVar[type[ObjectiveConfig]]

    def __init__(
        self, config: Any, backbone: Backbone, codec: Properties | None, horizon: int, dim: int
    ) -> None:
        super().__init__()
        self.config = config

    @abstractmethod
    def losses(
        self, backbone: Backbone, prefix: Prefix, targets: Targets, noise: Noise
    ) -> dict[str, Tensor]:
        """Each (B,). `loss` is minimized, and the others are only logged."""

    @abstractmethod
    def predict(
        self, backbone: Backbone, prefix: Prefix, codec: Codec | None, noise: Noise
    ) -> Prediction: ...
