"""Bin: each value falls in one of 256 uniform bins. Tokens come in order of time."""

import torch
from pydantic import Field
from torch import Tensor

from praxis_vla.codecs import Codec, CodecConfig, Properties


class BinConfig(CodecConfig):
    bins: int = Field(256, ge=2, le=65536)

    def properties(self, horizon: int, dim: int) -> Properties:
        return Properties(tokens=horizon * dim, vocabulary=self.bins)


class Bin(Codec):
    config_type = BinConfig
    low: Tensor
    high: Tensor

    def __init__(self, config: BinConfig, horizon: int, dim: int) -> None:
        super().__init__(config, horizon, dim)
        self.register_buffer("low", -torch.ones(dim))
        self.register_buffer("high", torch.ones(dim))

    def fit(self, chunks: Tensor) -> None:
        """The bins cover [-1, 1] and whatever the normalization leaves outside it."""
        self.low = chunks.amin((0, 1)).clamp(max=-1)
        self.high = chunks.amax((0, 1)).clamp(min=1)

    def encode(self, chunks: Tensor) -> Tensor:
        bins = (chunks - self.low) / (self.high - self.low) * self.config.bins
        return bins.floor().clamp(0, self.config.bins - 1).long().flatten(1)

    def decode(self, tokens: Tensor) -> Tensor:
        self.check_tokens(tokens)
        centres = (tokens.unflatten(1, (self.horizon, self.dim)) + 0.5) / self.config.bins
        return self.low + centres * (self.high - self.low)
