"""The backbone axis: a vision-language model that turns an observation into hidden states.

Shapes: B batch, C cameras, T tokens of one image, P prefix length, L suffix length, W width.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import Field
from torch import Tensor, nn

from praxis_vla.axis import Axis, MemberConfig
from praxis_vla.settings import Acts

BACKBONES = Axis("backbone")


class BackboneConfig(MemberConfig):
    tune: Literal["frozen", "lora", "language", "full"] = "language"
    """What trains: nothing, LoRA on the language model, the language model, or everything."""
    image_size: int = Field(224, ge=8, le=2048)

    def facts(self) -> dict[str, Any]:
        """What follows from these settings, for `check`. Load nothing."""
        return {}

    def source(self) -> str:
        """What the pretrained weights are: a Hub commit or a hash. It may download."""
        return ""

    def vision(self) -> dict[str, Any]:
        """The settings that `encode_images` depends on. Cells that agree share its outputs."""
        return self.dump(Acts.AT_INFERENCE, Acts.ON_NO_RESULT)


@dataclass
class Prefix:
    """Images, instruction and state, in that order."""

    embeddings: Tensor  # (B, P, W)
    valid: Tensor  # (B, P), false at padding
    positions: Tensor  # (axes, B, P)
    additions: Sequence[Tensor] = ()  # (B, P, W) each, added to the first layers' outputs


@dataclass
class States:
    layers: list[Tensor]  # (B, P, W): the prefix after each layer
    valid: Tensor  # (B, P)
    suffix: Tensor  # (B, L, W): after the final norm
    memory: Any = None
    """What `extend` needs, if it was asked for."""


class Backbone(nn.Module, ABC):
    config_type: ClassVar[type[BackboneConfig]]
    width: int
    depth: int
    embedding_scale: float
    """The typical size of an input embedding's values, for those that others add."""
    checkpointing = False
    """Set by the trainer: recompute activations in the backward pass."""

    def __init__(self, config: Any, state_dim: int, source: str = "") -> None:
        """`source` is what `config.source()` gave when the cell was first built."""
        super().__init__()
        self.config = config

    @abstractmethod
    def encode_images(self, images: Tensor) -> Tensor:
        """uint8 RGB (N, height, width, 3) to features (N, T, any). Cached unless `tune` is full."""

    @abstractmethod
    def embed(self, features: Tensor, instructions: Sequence[str], state: Tensor) -> Prefix:
        """From features (B, C, T, any) and the normalized state (B, S)."""

    @abstractmethod
    def forward(
        self,
        prefix: Prefix,
        suffix: Tensor | None = None,
        stages: Tensor | None = None,
        remember: bool = False,
    ) -> States:
        """A suffix token (B, L, W) sees the prefix, and the tokens whose stage (L,) is not above
        its own. The prefix never sees the suffix."""

    @abstractmethod
    def extend(self, memory: Any, block: Tensor) -> Tensor:
        """One more stage (B, g, W) after all that `memory` holds. It is added to the memory."""

    def calibrate(self, sample: Callable[[], Tensor]) -> None:
        """Called once before training. `sample` computes features (N, C, T, any) of the data."""

    def deploy(self) -> nn.Module:
        """It will only infer from now on, and may rearrange itself for speed. Return its language
        layers, which `quantize` acts on."""
        return nn.ModuleList()

    def pretrained_keys(self) -> set[str]:
        """State that the constructor loads and training leaves alone. Checkpoints omit it."""
        return set()
