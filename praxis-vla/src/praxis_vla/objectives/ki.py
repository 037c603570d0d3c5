"""KI, knowledge insulation: tokens teach the backbone, and an expert that cannot change it acts."""

from typing import Any, ClassVar

from pydantic import Field
from torch import Tensor

from praxis_vla.backbones import Backbone, BackboneConfig, Prefix, States
from praxis_vla.codecs import Properties
from praxis_vla.noise import Noise
from praxis_vla.objectives import Steer, Targets, unsteered
from praxis_vla.objectives.fm import FM, FMConfig
from praxis_vla.objectives.token_lane import TokenConfig, TokenLane
from praxis_vla.settings import ImpossibleCell


class KIConfig(FMConfig, TokenConfig):
    token_weight: float = Field(1.0, gt=0)
    flow_weight: float = Field(1.0, gt=0)
    warm_start: float = Field(0.0, ge=0, lt=1)
    """The share of training in which only the token lane learns."""
    needs_codec: ClassVar = True

    def facts(self, codec: Properties | None, backbone: BackboneConfig) -> dict[str, Any]:
        assert codec is not None
        self.blocks(codec)
        if backbone.tune == "frozen":
            raise ImpossibleCell(
                "with a frozen backbone KI's tokens teach nothing, so it is only FM and every "
                "codec would tie. Set the backbone's `tune` to lora, language or full."
            )
        if codec.stop_after:
            raise ImpossibleCell("KI acts through its expert, so `stop_after` would do nothing.")
        return super().facts(codec, backbone)


class KI(FM):
    """Inference is FM's."""

    config_type = KIConfig

    def __init__(
        self, config: KIConfig, backbone: Backbone, codec: Properties, horizon: int, dim: int
    ) -> None:
        super().__init__(config, backbone, codec, horizon, dim)
        self.tokens = TokenLane(config.blocks(codec), codec.vocabulary, backbone)

    def losses(
        self,
        backbone: Backbone,
        prefix: Prefix,
        targets: Targets,
        noise: Noise,
        steer: Steer = unsteered,
    ) -> dict[str, Tensor]:
        assert targets.tokens is not None
        tokens, states = self.tokens.loss(backbone, prefix, targets.tokens)
        insulated = [layer.detach() for layer in states.layers]
        prefix_only = States(insulated, states.valid, states.suffix[:, :0].detach())
        flow = self.flow.losses(prefix_only, targets.chunks, noise, steer)
        loss = self.config.token_weight * tokens
        if targets.progress > self.config.warm_start:
            loss = loss + self.config.flow_weight * flow["loss"]
        return flow | {"loss": loss, "token_loss": tokens}
