"""SmolVLM2: a SigLIP tower, a pixel shuffle and a Llama, with a causal prefix."""

from typing import Any, ClassVar

from pydantic import Field
from torch import Tensor

from praxis_vla.backbones.stock import StockBackbone, StockConfig


class SmolVLMConfig(StockConfig):
    model: str = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
    image_size: int = Field(512, ge=64, le=512)
    pixels_per_token: ClassVar = 64

    def facts(self) -> dict[str, Any]:
        return {**super().facts(), "processor": "SmolVLM's tokenizer", "prefix attention": "causal"}


class SmolVLM(StockBackbone):
    config_type = SmolVLMConfig
    text_attribute = "text_model"

    def stock_class(self) -> Any:
        from transformers import SmolVLMModel

        return SmolVLMModel

    def tiny_config(self) -> Any:
        import transformers

        sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
        return transformers.SmolVLMConfig(
            vision_config={**sizes, "num_hidden_layers": 1, "image_size": 512, "patch_size": 16},
            text_config={**sizes, "num_hidden_layers": 2, "vocab_size": 260, "model_type": "llama"},
            scale_factor=4,
            image_token_id=256,
            pad_token_id=259,
        )

    def see(self, pixels: Tensor) -> Tensor:
        return self.model.connector(self.model.vision_model(pixels).last_hidden_state)
