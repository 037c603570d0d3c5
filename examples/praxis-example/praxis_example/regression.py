"""An objective that regresses the whole chunk from one learned query, with an L1 loss."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from praxis_vla.backbones import Backbone, Prefix
from praxis_vla.codecs import Codec, Properties
from praxis_vla.noise import Noise
from praxis_vla.objectives import Objective, ObjectiveConfig, Prediction, Targets


class RegressionConfig(ObjectiveConfig):
    needs_codec: ClassVar = False


class Regression(Objective):
    config_type = RegressionConfig

    def __init__(
        self,
        config: RegressionConfig,
        backbone: Backbone,
        codec: Properties | None,
        horizon: int,
        dim: int,
    ) -> None:
        super().__init__(config, backbone, codec, horizon, dim)
        self.query = nn.Parameter(torch.randn(1, 1, backbone.width) * backbone.embedding_scale)
        self.head = nn.Sequential(
            nn.Linear(backbone.width, horizon * dim), nn.Unflatten(1, (horizon, dim))
        )

    def chunks(self, backbone: Backbone, prefix: Prefix) -> Tensor:
        stages = torch.zeros(1, dtype=torch.long, device=self.query.device)
        states = backbone(prefix, self.query.expand(len(prefix.valid), -1, -1), stages)
        return self.head(states.suffix[:, 0]).float()

    def losses(
        self, backbone: Backbone, prefix: Prefix, targets: Targets, noise: Noise
    ) -> dict[str, Tensor]:
        return {"loss": (self.chunks(backbone, prefix) - targets.chunks).abs().mean((1, 2))}

    def predict(
        self, backbone: Backbone, prefix: Prefix, codec: Codec | None, noise: Noise
    ) -> Prediction:
        return Prediction(self.chunks(backbone, prefix))
