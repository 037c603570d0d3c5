"""World-Pilot (Lin et al.): a frozen world-action model's future steers the context, and its coarse
trajectory is one more token for the expert."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from praxis_contracts import Contract
from praxis_vla.backbones import States
from praxis_vla.dino import DinoConfig
from praxis_vla.heads import Advisor, Head, HeadConfig, Memory, Notes, foreign_world_model
from praxis_vla.heads.compact_world_model import CompactWorldModel
from praxis_vla.layers import SmallModelConfig, mlp, sinusoids, zeroed
from praxis_vla.noise import Noise
from praxis_vla.objectives import Geometry, Steering
from praxis_vla.settings import Acts

COMPACT = "compact"
_ATTENTION_HEADS = 8
_STEERING = ("latent_steering", "action_steering", "dropout", "queries")


class WorldPilotConfig(SmallModelConfig, HeadConfig):
    latent_steering: bool = True
    action_steering: bool = True
    dropout: float = Field(0.3, ge=0, lt=1)
    """The chance in training that both priors are left out."""
    queries: int = Field(4, ge=0, le=256)
    world_model: str = COMPACT
    """`compact`, a server's address, or `lerobot:PATH`."""
    future_width: int = Field(256, ge=1, le=65536)
    """Of a token of the future latent."""
    keys: Annotated[str | None, Acts.ON_NO_RESULT] = None
    dino: DinoConfig = DinoConfig()
    layers: int = Field(4, ge=1, le=64)
    folds: int = Field(3, ge=2, le=16)

    def facts(self) -> dict[str, Any]:
        own = f"DINOv2 features; a world model, and {self.folds} more to cross-fit its priors"
        paths = ["latent"] * self.latent_steering + ["action"] * self.action_steering
        return {
            "stages for the head": own if self.eyes() else "the world model's priors",
            "parameters of the head": [f"{path} steering" for path in paths],
        }

    def eyes(self) -> DinoConfig | None:
        return self.dino if self.world_model == COMPACT else None

    def advisor_settings(self) -> dict[str, Any]:
        return {k: v for k, v in self.dump(Acts.ON_NO_RESULT).items() if k not in _STEERING}

    def source(self) -> str:
        return "" if self.eyes() else foreign_world_model.introduce(self)[0]

    def check_contract(self, data: Contract) -> None:
        if not self.eyes():
            foreign_world_model.check(self, data)

    def smoke(self) -> Self:
        return super().smoke().replace(dino=self.dino.smoke(), folds=2)


class WorldPilot(Head):
    config_type = WorldPilotConfig

    @staticmethod
    def advisor_type(config: WorldPilotConfig) -> type[Advisor] | None:
        if not (config.latent_steering or config.action_steering):
            return None
        return CompactWorldModel if config.eyes() else foreign_world_model.ForeignWorldModel

    def __init__(self, config: WorldPilotConfig, geometry: Geometry) -> None:
        super().__init__(config, geometry)
        context, width = geometry.context_width, geometry.width
        if config.latent_steering:
            self.dynamics = mlp(config.future_width, context, context)
            self.future = nn.Parameter(torch.zeros(context))
            self.attention = nn.MultiheadAttention(context, _ATTENTION_HEADS, batch_first=True)
            zeroed(self.attention.out_proj)
        if config.action_steering:
            self.trajectory = mlp(geometry.horizon * geometry.dim, width, width)
            self.queries = nn.Parameter(torch.randn(config.queries, width) * 0.1)
            self.gates = nn.Parameter(torch.zeros(geometry.depth))

    def steer(
        self,
        states: States,
        notes: Notes,
        advisor: Any,
        memories: Sequence[Memory],
        lesson: tuple[Tensor, Noise] | None,
    ) -> Steering:
        steering = Steering()
        kept = 1.0 if lesson is None else (lesson[1].uniform(1, 1) >= self.config.dropout).float()
        if self.config.latent_steering:
            latent = notes["future"].float()
            places = sinusoids(latent.shape[1], len(self.future)).to(latent.device)
            future = self.dynamics(F.layer_norm(latent, latent.shape[2:])) + self.future + places

            def steered(hidden: Tensor) -> Tensor:
                # A language model's states grow with depth, so the cue is in units of their size.
                size = hidden.float().square().mean(-1, keepdim=True).sqrt() + 1e-6
                cue = self.attention(hidden / size, future, future, need_weights=False)[0]
                return hidden + kept * size * cue

            steering.context = steered
        if self.config.action_steering:
            path = F.interpolate(
                notes["trajectory"].mT, self.geometry.horizon, mode="linear", align_corners=True
            )
            token = kept * self.trajectory(path.mT.flatten(1))[:, None]
            steering.tokens = torch.cat([token, self.queries.expand(len(token), -1, -1)], dim=1)
            steering.gates = self.gates
        if notes and lesson is None:
            pairs = {"future": "future", "future.actual": "present"}.items()
            steering.streams = {k: notes[v].float().mean(1) for k, v in pairs if v in notes}
        return steering
