"""A codec that bins a few evenly spaced steps and interpolates between them."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from praxis_vla.codecs import Codec, CodecConfig, Properties

BINS = 64


class KeyframesConfig(CodecConfig):
    frames: int = Field(3, ge=2)

    def properties(self, horizon: int, dim: int) -> Properties:
        return Properties(tokens=self.frames * dim, vocabulary=BINS)


class Keyframes(Codec):
    config_type = KeyframesConfig

    def __init__(self, config: KeyframesConfig, horizon: int, dim: int) -> None:
        super().__init__(config, horizon, dim)
        self.register_buffer("reach", torch.ones(dim))  # A buffer, so that it is saved.

    def fit(self, chunks: Tensor) -> None:
        self.reach = chunks.abs().amax((0, 1)).clamp(min=1e-3)

    def encode(self, chunks: Tensor) -> Tensor:
        keys = resample(chunks, self.config.frames) / self.reach
        return ((keys.clamp(-1, 1) + 1) / 2 * (BINS - 1)).round().long().flatten(1)

    def decode(self, tokens: Tensor) -> Tensor:
        self.check_tokens(tokens)
        keys = tokens.unflatten(1, (-1, self.dim)) / (BINS - 1) * 2 - 1
        return resample(keys * self.reach, self.horizon)


def resample(chunks: Tensor, steps: int) -> Tensor:
    return F.interpolate(chunks.mT, steps, mode="linear", align_corners=True).mT
