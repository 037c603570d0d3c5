"""The codec axis: a language for action chunks.

Shapes: B batch, H steps of a chunk, D values of an action, L tokens, V vocabulary.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from praxis_vla.axis import Axis, MemberConfig

CODECS = Axis("codec", optional=True)

PAD = -1
"""Fills a row after its last token, where lengths vary."""


@dataclass(frozen=True)
class Properties:
    """What a codec declares before it is fitted, so that `check` can refuse a pairing."""

    tokens: int
    """For a chunk; the most, where lengths vary."""
    vocabulary: int
    total: bool = True
    """Any sequence decodes. Otherwise lengths vary, and `allowed` guides a token-wise decoding."""
    blocks: tuple[int, ...] | None = None
    """The usual schedule's block sizes. None is token-wise."""
    blocks_required: bool = False
    prefixes: tuple[int, ...] = ()
    """The shorter lengths that also decode."""
    stop_after: int | None = None
    """Decode only this prefix in rollouts."""


class CodecConfig(MemberConfig, ABC):
    @abstractmethod
    def properties(self, horizon: int, dim: int) -> Properties:
        """Raise ImpossibleCell if it cannot encode such chunks."""

    def source(self) -> str:
        """A hash of any files that it loads."""
        return ""


class Codec(nn.Module, ABC):
    """All that `fit` learns must be in the `state_dict`, as tensors."""

    config_type: ClassVar[type[CodecConfig]]
    seeded: ClassVar[bool] = False
    """Its fit draws from torch's generator, so it is refitted for each seed."""

    def __init__(self, config: Any, horizon: int, dim: int) -> None:
        super().__init__()
        self.config, self.horizon, self.dim = config, horizon, dim
        self.properties: Properties = config.properties(horizon, dim)

    @abstractmethod
    def fit(self, chunks: Tensor) -> None:
        """Learn from normalized training chunks (N, H, D), which come in order of time."""

    @abstractmethod
    def encode(self, chunks: Tensor) -> Tensor:
        """(B, H, D) to int64 (B, L)."""

    @abstractmethod
    def decode(self, tokens: Tensor) -> Tensor:
        """(B, L), or a declared prefix, to (B, H, D). Raise ValueError if it is malformed."""

    def allowed(self, tokens: Tensor) -> Tensor | None:
        """If not total: which tokens (B, V) may follow (B, n). None may, in a finished row."""
        return None

    def check_tokens(self, tokens: Tensor) -> None:
        """For a total codec's `decode`."""
        lengths = (*self.properties.prefixes, self.properties.tokens)
        if tokens.shape[1] not in lengths:
            raise ValueError(f"{tokens.shape[1]} tokens do not decode; the lengths are {lengths}.")
        if ((tokens < 0) | (tokens >= self.properties.vocabulary)).any():
            raise ValueError(f"tokens must be from 0 to {self.properties.vocabulary - 1}.")
