"""Flow matching: x = (1 - t)·a + t·ε moves at the velocity ε - a, so t = 1 is pure noise."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from praxis_vla.backbones import Backbone
from praxis_vla.noise import Noise
from praxis_vla.objectives import ObjectiveConfig
from praxis_vla.objectives.expert import Context, Expert
from praxis_vla.settings import Acts

_SMALLEST_DIVISOR = 0.05


class FlowConfig(ObjectiveConfig):
    expert_width: float = Field(0.75, gt=0, le=4)
    """As a share of the backbone's."""
    expert_layers: int | None = Field(None, ge=1, le=256)
    """By default as many as the backbone has."""
    predicts: Literal["velocity", "action"] = "velocity"
    """`action` predicts the clean chunk, with its squared error divided by t²."""
    steps: Annotated[int, Acts.AT_INFERENCE] = Field(10, ge=1, le=1000)
    """Euler steps from t = 1 to 0."""


class FlowLane(nn.Module):
    def __init__(self, config: FlowConfig, backbone: Backbone, horizon: int, dim: int) -> None:
        super().__init__()
        self.config, self.shape = config, (horizon, dim)
        width = self.width = 8 * max(round(config.expert_width * backbone.width / 8), 1)
        self.embed = nn.Linear(dim, width)
        self.times = nn.Parameter(torch.randn(horizon, width) * 0.1)
        self.clock = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))
        self.expert = Expert(
            width, config.expert_layers or backbone.depth, backbone.width, backbone.depth
        )
        self.output = nn.Linear(width, dim)

    def _output(self, x: Tensor, t: Tensor, context: Context, valid: Tensor) -> Tensor:
        """At x (B, H, D) and t (B, 1, 1)."""
        periods = 0.02 * 200 ** torch.linspace(0, 1, self.width // 2, device=x.device)
        angles = 2 * math.pi * t / periods
        clock = self.clock(torch.cat([angles.sin(), angles.cos()], dim=-1))
        return self.output(self.expert(self.embed(x) + self.times + clock, context, valid)).float()

    def loss(self, states: Sequence[Tensor], valid: Tensor, chunks: Tensor, noise: Noise) -> Tensor:
        t = 0.001 + 0.999 * noise.uniform(1, 1) ** (1 / 1.5)  # Beta(1.5, 1), by its inverse CDF.
        epsilon = noise.normal(*self.shape)
        output = self._output((1 - t) * chunks + t * epsilon, t, self.expert.context(states), valid)
        if self.config.predicts == "action":
            error = (output - chunks) / t.clamp(min=_SMALLEST_DIVISOR)
        else:
            error = output - (epsilon - chunks)
        return error.square().mean((1, 2))

    def sample(self, states: Sequence[Tensor], valid: Tensor, noise: Noise) -> Tensor:
        context, x, steps = (
            self.expert.context(states),
            noise.normal(*self.shape),
            self.config.steps,
        )
        for step in range(steps):
            t = x.new_full((len(x), 1, 1), 1 - step / steps)
            output = self._output(x, t, context, valid)
            x = x - ((x - output) / t if self.config.predicts == "action" else output) / steps
        return x
