"""Flow matching: x = (1 - t)·a + t·ε moves at the velocity ε - a, so t = 1 is pure noise."""

import math
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from praxis_vla.backbones import Backbone, States
from praxis_vla.noise import Noise
from praxis_vla.objectives import Geometry, ObjectiveConfig, Prediction, Steer, Steering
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
    steerable: ClassVar = True
    acts_on_tokens: ClassVar = False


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
        self.geometry = Geometry(backbone.width, width, len(self.expert.layers), horizon, dim)

    def _hidden(
        self, x: Tensor, t: Tensor, context: Context, valid: Tensor, steering: Steering
    ) -> Tensor:
        """At x (B, H, D) and t (B, 1, 1)."""
        periods = 0.02 * 200 ** torch.linspace(0, 1, self.width // 2, device=x.device)
        angles = 2 * math.pi * t / periods
        clock = self.clock(torch.cat([angles.sin(), angles.cos()], dim=-1))
        embedded = self.embed(x) + self.times + clock + steering.bias
        return self.expert(embedded, context, valid, steering.tokens, steering.gates)

    def losses(
        self, states: States, chunks: Tensor, noise: Noise, steer: Steer
    ) -> dict[str, Tensor]:
        """`loss` is the flow's and those that the steering adds."""
        t = 0.001 + 0.999 * noise.uniform(1, 1) ** (1 / 1.5)  # Beta(1.5, 1), by its inverse CDF.
        epsilon = noise.normal(*self.shape)
        steering = steer(states)  # After those draws, so that its own never shift them.
        context = self.expert.context(states.layers, steering)
        hidden = self._hidden((1 - t) * chunks + t * epsilon, t, context, states.valid, steering)
        output = self.output(hidden).float()
        if self.config.predicts == "action":
            error = (output - chunks) / t.clamp(min=_SMALLEST_DIVISOR)
        else:
            error = output - (epsilon - chunks)
        flow = error.square().mean((1, 2))
        return {"loss": sum(steering.losses.values(), flow), "flow_loss": flow, **steering.losses}

    def sample(self, states: States, noise: Noise, steer: Steer) -> Prediction:
        x, steps, steering = noise.normal(*self.shape), self.config.steps, steer(states)
        context = self.expert.context(states.layers, steering)
        for step in range(steps):
            t = x.new_full((len(x), 1, 1), 1 - step / steps)
            hidden = self._hidden(x, t, context, states.valid, steering)
            output = self.output(hidden).float()
            x = x - ((x - output) / t if self.config.predicts == "action" else output) / steps
        streams = {"current": states.layers[-1][:, -1], "action": hidden.mean(1)}
        return Prediction(x, steering.extras, streams | steering.streams)
