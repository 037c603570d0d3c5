"""What the autoencoding codecs share: their training loop, FSQ and a decoder."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from praxis_contracts import PraxisError
from praxis_contracts.progress import track
from praxis_vla.codecs import Codec, CodecConfig
from praxis_vla.optimizer import Optimizer

Levels = Annotated[
    tuple[Annotated[int, Field(ge=3, le=64)], ...], Field(min_length=1, max_length=6)
]


class LearnedConfig(CodecConfig):
    width: int = Field(256, ge=8, le=4096)
    heads: int = Field(4, ge=1)
    encoder_layers: int = Field(2, ge=1, le=64)
    decoder_layers: int = Field(4, ge=1, le=64)
    steps: int = Field(3000, ge=1)
    batch_size: int = Field(128, ge=2, le=65536)
    learning_rate: float = Field(5e-4, gt=0)

    def model_post_init(self, context: Any) -> None:
        if self.width % self.heads:
            raise ValueError(f"width must be a multiple of heads, which is {self.heads}.")

    def smoke(self) -> Self:
        sizes = {"width": 16, "heads": 2, "encoder_layers": 1, "decoder_layers": 1}
        return self.replace(**sizes, steps=2, batch_size=8)

    def layer(self) -> dict[str, Any]:
        """The arguments of torch's transformer layers."""
        return {
            "d_model": self.width,
            "nhead": self.heads,
            "dim_feedforward": 4 * self.width,
            "dropout": 0.0,
            "activation": "gelu",
            "batch_first": True,
            "norm_first": True,
        }


class LearnedCodec(Codec):
    config: Any
    seeded = True

    @abstractmethod
    def loss(self, chunks: Tensor, rows: Tensor) -> Tensor:
        """Of the batch `chunks[rows]`."""

    def fit(self, chunks: Tensor) -> None:
        config = self.config
        optimizer = Optimizer([(self.parameters(), config.learning_rate)], config.steps)
        self.train()
        for step in track(range(config.steps), f"Fitting the codec {config.name}", config.steps):
            rows = torch.randint(len(chunks), (config.batch_size,)).to(chunks.device)
            self.loss(chunks, rows).backward()
            if not optimizer.update(step):
                raise PraxisError(
                    f"{config.name} diverged at step {step}. Lower its learning_rate."
                )
        self.eval()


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


class Encoder(nn.Module):
    def __init__(self, config: LearnedConfig) -> None:
        super().__init__()
        layers = [
            nn.TransformerEncoderLayer(**config.layer()) for _ in range(config.encoder_layers)
        ]
        self.layers = nn.ModuleList(layers)

    def forward(self, hidden: Tensor, sees: Tensor) -> Tensor:
        for layer in self.layers:
            hidden = layer(hidden, src_mask=~sees)
        return hidden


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


def positions(count: int, width: int) -> nn.Parameter:
    """Learned, from a sinusoidal start so that neighbours in time begin alike."""
    rates = math.pi / 2 * (4 * count) ** -torch.linspace(0, 1, (width + 1) // 2)
    angles = torch.arange(count)[:, None] * rates
    return nn.Parameter(torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width].contiguous())
