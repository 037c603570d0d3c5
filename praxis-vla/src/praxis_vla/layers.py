"""The settings and parts of the small transformers that are trained beside a cell."""

import math
from typing import Any, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from praxis_vla.axis import MemberConfig


class SmallModelConfig(MemberConfig):
    width: int = Field(256, ge=8, le=4096)
    heads: int = Field(4, ge=1)
    steps: int = Field(3000, ge=1)
    batch_size: int = Field(128, ge=2, le=65536)
    learning_rate: float = Field(5e-4, gt=0)

    def model_post_init(self, context: Any) -> None:
        if self.width % self.heads:
            raise ValueError(f"width must be a multiple of heads, which is {self.heads}.")

    def smoke(self) -> Self:
        depths = {name: 1 for name in type(self).model_fields if name.endswith("layers")}
        return self.replace(width=16, heads=2, steps=2, batch_size=8, **depths)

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


class Encoder(nn.Module):
    def __init__(self, config: SmallModelConfig, depth: int) -> None:
        super().__init__()
        layers = [nn.TransformerEncoderLayer(**config.layer()) for _ in range(depth)]
        self.layers = nn.ModuleList(layers)

    def forward(self, hidden: Tensor, sees: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            hidden = layer(hidden, src_mask=None if sees is None else ~sees)
        return hidden


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


def zeroed(layer: nn.Linear) -> nn.Linear:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def sinusoids(count: int, width: int) -> Tensor:
    rates = math.pi / 2 * (4 * count) ** -torch.linspace(0, 1, (width + 1) // 2)
    angles = torch.arange(count)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width].contiguous()


def positions(count: int, width: int) -> nn.Parameter:
    """Learned, from a sinusoidal start so that neighbours begin alike."""
    return nn.Parameter(sinusoids(count, width))
