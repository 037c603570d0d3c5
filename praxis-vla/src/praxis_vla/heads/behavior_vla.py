"""BehaviorVLA: a retrieved prototype says what to do, a phase says how far it is done, and together
they give a prior over the chunk that biases the flow."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from praxis_vla.backbones import States
from praxis_vla.dino import DinoConfig
from praxis_vla.heads import Advisor, Head, HeadConfig, Memory, Notes
from praxis_vla.heads.behavior_encoder import BehaviorEncoder, contrast
from praxis_vla.layers import SmallModelConfig, mlp, positions, zeroed
from praxis_vla.noise import Noise
from praxis_vla.objectives import Geometry, Steering
from praxis_vla.settings import Acts

_ANCHORS = 8
_ENCODER = {*SmallModelConfig.model_fields, "dino", "layers", "stride"}


class BehaviorVLAConfig(SmallModelConfig, HeadConfig):
    encoder: bool = True
    decoder: bool = True
    dino: DinoConfig = DinoConfig()
    layers: int = Field(4, ge=1, le=64)
    stride: int | None = Field(None, ge=1, le=1024)
    """Steps between queries. By default the study's `eval.execute`."""
    neighbours: int = Field(5, ge=1)
    temperature: float = Field(1.0, gt=0)
    prior_weight: float = Field(0.01, ge=0)
    keep: float = Field(0.6, gt=0, le=1)
    """The chance in training that the prior is injected."""
    guidance: Annotated[float, Acts.AT_INFERENCE] = Field(0.5, ge=0)

    def facts(self) -> dict[str, Any]:
        stages = ["DINOv2 features; the behavior encoder and its memory bank"] * self.encoder
        parts = ["retrieval"] * self.encoder + ["the phase-conditioned decoder"] * self.decoder
        return {"stages for the head": stages, "parameters of the head": parts}

    def eyes(self) -> DinoConfig | None:
        return self.dino if self.encoder else None

    def advisor_settings(self) -> dict[str, Any]:
        return {name: value for name, value in self.dump().items() if name in _ENCODER}

    def paced(self, execute: int) -> Self:
        return self.model_copy(update={"stride": self.stride or execute})

    def pace(self, horizon: int) -> int | None:
        return (self.stride or horizon) if self.encoder else None

    def smoke(self) -> Self:
        return super().smoke().replace(dino=self.dino.smoke())


class BehaviorVLA(Head):
    config_type = BehaviorVLAConfig

    @staticmethod
    def advisor_type(config: BehaviorVLAConfig) -> type[Advisor] | None:
        return BehaviorEncoder if config.encoder else None

    def __init__(self, config: BehaviorVLAConfig, geometry: Geometry) -> None:
        super().__init__(config, geometry)
        width = config.width
        if config.encoder or config.decoder:
            self.query = mlp(2 * geometry.context_width, width, width * (2 - config.encoder))
        if config.decoder:
            self.unfold = mlp(width, width, _ANCHORS * width)
            self.places = positions(_ANCHORS, width)
            self.attention = nn.MultiheadAttention(width, config.heads, batch_first=True)
            self.gaussian = mlp(width, 2 * width, 2 * geometry.horizon * geometry.dim)
            self.inject = zeroed(nn.Linear(geometry.dim, geometry.width, bias=False))
        elif config.encoder:  # With no prior, the expert reads prototype and phase itself.
            self.tokens = nn.Linear(width, geometry.width)
            self.gates = nn.Parameter(torch.zeros(geometry.depth))

    def _retrieve(self, query: Tensor, bank: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
        """The mixed prototype, and which is the nearest."""
        cosines = F.normalize(query.float(), dim=-1) @ F.normalize(bank, dim=-1).T
        best, which = cosines.masked_fill(~allowed, -1e4).topk(
            min(self.config.neighbours, len(bank))
        )
        weights = (best / self.config.temperature).softmax(-1)
        return (weights[..., None] * bank[which]).sum(1), which[:, 0]

    def steer(
        self,
        states: States,
        notes: Notes,
        advisor: Any,
        memories: Sequence[Memory],
        lesson: tuple[Tensor, Noise] | None,
    ) -> Steering:
        config, steering = self.config, Steering()
        if not (config.encoder or config.decoder):
            return steering
        last = states.layers[-1].detach().float()
        last = F.layer_norm(last, last.shape[-1:]) * states.valid[..., None]
        query = self.query(torch.cat([last.sum(1) / states.valid.sum(1, True), last[:, -1]], 1))
        if config.encoder:
            # A sample that found its own demonstration would be told its answer.
            own = notes.get("own", states.valid.new_full((len(query),), -1, dtype=torch.long))
            allowed = torch.arange(len(advisor.bank), device=own.device) != own[:, None]
            with torch.autocast(own.device.type, enabled=False):
                prototype, nearest = self._retrieve(query.detach(), advisor.bank, allowed)
                if lesson is not None:
                    right = advisor.labels == advisor.labels[own][:, None]
                    steering.losses["retrieval_loss"] = contrast(
                        query, advisor.bank, right, allowed
                    )
            if memories:
                pairs = zip(memories, prototype, nearest, strict=True)
                kept = [memory.setdefault("prototype", found) for memory, *found in pairs]
                prototype, nearest = map(torch.stack, zip(*kept, strict=True))
            phase = steering.streams["future"] = notes["phase"]
            steering.extras["retrieved_task"] = advisor.labels[nearest]
        else:
            prototype, phase = query.chunk(2, dim=-1)
        if not config.decoder:
            steering.tokens = self.tokens(torch.stack([prototype, phase], dim=1))
            steering.gates = self.gates
            return steering

        anchors = self.unfold(prototype).unflatten(1, (_ANCHORS, -1)) + self.places
        context = (
            phase + self.attention(phase[:, None], anchors, anchors, need_weights=False)[0][:, 0]
        )
        shape = (2, self.geometry.horizon, self.geometry.dim)
        mean, log_std = self.gaussian(context).float().unflatten(1, shape).unbind(1)
        strength = config.guidance
        if lesson is not None:
            chunks, noise = lesson
            log_std = log_std.clamp(-5, 2)
            nll = ((chunks - mean) / log_std.exp()).square() / 2 + log_std
            # Weighted by the variance. Otherwise it gives up on the moments at which actions turn.
            nll = (nll * (2 * log_std.detach()).exp()).mean((1, 2))
            steering.losses["prior_loss"] = config.prior_weight * nll
            strength = (noise.uniform(1, 1) < config.keep).float()
        # Detached, so that the prior stays a prediction of the actions and no free channel.
        steering.bias, steering.extras["prior"] = strength * self.inject(mean.detach()), mean
        return steering
