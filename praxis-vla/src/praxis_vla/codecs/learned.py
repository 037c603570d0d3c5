"""What the autoencoding codecs share: their settings, FSQ and a decoder."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from praxis_vla.codecs import Codec, CodecConfig
from praxis_vla.layers import SmallModelConfig, positions
from praxis_vla.optimizer import minimize

Levels = Annotated[
    tuple[Annotated[int, Field(ge=3, le=64)], ...], Field(min_length=1, max_length=6)
]


class LearnedConfig(SmallModelConfig, CodecConfig):
    encoder_layers: int = Field(2, ge=1, le=64)
    decoder_layers: int = Field(4, ge=1, le=64)


class LearnedCodec(Codec):
    config: Any
    seeded = True

    @abstractmethod
    def loss(self, chunks: Tensor, rows: Tensor) -> Tensor:
        """Of the batch `chunks[rows]`: one number, or one for each row."""

    def fit(self, chunks: Tensor) -> None:
        def loss() -> Tensor:
            rows = torch.randint(len(chunks), (self.config.batch_size,))
            return self.loss(chunks, rows.to(chunks.device)).mean()

        minimize(self, loss, self.config, f"the codec {self.config.name}")


class Quantizer(nn.Module):
    """Finite scalar quantization of (B, L, W)."""

    def __init__(self, width: int, levels: Sequence[int]) -> None:
        from vector_quantize_pytorch import FSQ

        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.fsq = FSQ(list(levels), dim=width)

    def forward(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        codes, tokens = self.fsq(self.norm(latents))
        return codes, tokens.long()

    def codes(self, tokens: Tensor) -> Tensor:
        return self.fsq.indices_to_codes(tokens)


class Decoder(nn.Module):
    """One query for each step of the chunk reads the latents (B, L, W)."""

    def __init__(self, config: LearnedConfig, tokens: int, horizon: int, dim: int) -> None:
        super().__init__()
        self.queries = positions(horizon, config.width)
        self.slots = positions(tokens, config.width)
        layers = [
            nn.TransformerDecoderLayer(**config.layer()) for _ in range(config.decoder_layers)
        ]
        self.layers = nn.ModuleList(layers)
        self.output = nn.Sequential(nn.LayerNorm(config.width), nn.Linear(config.width, dim))

    def forward(self, latents: Tensor) -> Tensor:
        hidden, memory = self.queries.expand(len(latents), -1, -1), latents + self.slots
        for layer in self.layers:
            hidden = layer(hidden, memory)
        return self.output(hidden)
