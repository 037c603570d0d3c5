"""BAR: the backbone generates a codec's tokens, block by block."""

from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from praxis_vla.backbones import Backbone, BackboneConfig, Prefix
from praxis_vla.codecs import Codec, Properties
from praxis_vla.graphs import Replayed
from praxis_vla.noise import Noise
from praxis_vla.objectives import Objective, Prediction, Targets
from praxis_vla.objectives.token_lane import TokenConfig, TokenLane
from praxis_vla.settings import Acts


class BARConfig(TokenConfig):
    temperature: Annotated[float, Acts.AT_INFERENCE] = Field(0.0, ge=0)
    """0 is greedy."""
    top_k: Annotated[int | None, Acts.AT_INFERENCE] = Field(None, ge=1)
    needs_codec: ClassVar = True

    def facts(self, codec: Properties | None, backbone: BackboneConfig) -> dict[str, Any]:
        assert codec is not None
        blocks, wanted = self.blocks(codec), codec.stop_after or codec.tokens
        passes = next(n for n in range(1, len(blocks) + 1) if sum(blocks[:n]) >= wanted)
        return {
            "acts through": "the backbone's tokens",
            "passes for a query": passes if codec.total else "one for each token",
        }


class BAR(Objective):
    config_type = BARConfig

    def __init__(
        self, config: BARConfig, backbone: Backbone, codec: Properties, horizon: int, dim: int
    ) -> None:
        super().__init__(config, backbone, codec, horizon, dim)
        self.tokens = TokenLane(config.blocks(codec), codec.vocabulary, backbone)

    def record_graphs(self) -> None:
        self.tokens.generate = Replayed(self.tokens.generate)  # type: ignore[assignment]

    def losses(
        self, backbone: Backbone, prefix: Prefix, targets: Targets, noise: Noise
    ) -> dict[str, Tensor]:
        assert targets.tokens is not None
        return {"loss": self.tokens.loss(backbone, prefix, targets.tokens)[0]}

    def predict(
        self, backbone: Backbone, prefix: Prefix, codec: Codec | None, noise: Noise
    ) -> Prediction:
        assert codec is not None
        sampling = self.config.temperature, self.config.top_k
        tokens, changed, streams = self.tokens.generate(backbone, prefix, codec, noise, *sampling)
        with torch.autocast(tokens.device.type, enabled=False):
            chunks = codec.decode(tokens)
        masked = {} if codec.properties.total else {"masked_tokens": changed}
        return Prediction(chunks, {"tokens": (tokens >= 0).sum(1), **masked}, streams)
