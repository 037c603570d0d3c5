"""FM: an expert denoises the chunk while it reads the backbone's states."""

from typing import Any, ClassVar

from torch import Tensor, nn

from praxis_vla.backbones import Backbone, BackboneConfig, Prefix
from praxis_vla.codecs import Codec, Properties
from praxis_vla.graphs import Replayed
from praxis_vla.noise import Noise
from praxis_vla.objectives import Objective, Prediction, Steer, Targets, unsteered
from praxis_vla.objectives.flow_lane import FlowConfig, FlowLane


class FMConfig(FlowConfig):
    needs_codec: ClassVar[bool] = False

    def facts(self, codec: Properties | None, backbone: BackboneConfig) -> dict[str, Any]:
        return {"acts through": "an added expert", "passes for a query": self.steps}


class FM(Objective):
    config_type: ClassVar[type[FMConfig]] = FMConfig

    def __init__(
        self, config: FMConfig, backbone: Backbone, codec: Properties | None, horizon: int, dim: int
    ) -> None:
        super().__init__(config, backbone, codec, horizon, dim)
        self.flow = FlowLane(config, backbone, horizon, dim)
        self.geometry = self.flow.geometry

    def repeated(self) -> list[nn.Module]:
        return [self.flow.expert]

    def record_graphs(self) -> None:
        self.predict = Replayed(self.predict)  # type: ignore[assignment]

    def losses(
        self,
        backbone: Backbone,
        prefix: Prefix,
        targets: Targets,
        noise: Noise,
        steer: Steer = unsteered,
    ) -> dict[str, Tensor]:
        return self.flow.losses(backbone(prefix), targets.chunks, noise, steer)

    def predict(
        self,
        backbone: Backbone,
        prefix: Prefix,
        codec: Codec | None,
        noise: Noise,
        steer: Steer = unsteered,
    ) -> Prediction:
        return self.flow.sample(backbone(prefix), noise, steer)
