"""PaliGemma2: a SigLIP tower and a Gemma 2, with a bidirectional prefix. Its weights are gated."""

from typing import Any, ClassVar

from pydantic import Field
from torch import Tensor

from praxis_vla.backbones.stock import StockBackbone, StockConfig


class PaliGemma2Config(StockConfig):
    model: str = "google/paligemma2-3b-pt-224"
    image_size: int = Field(224, ge=14, le=896)
    pixels_per_token: ClassVar = 14

    def facts(self) -> dict[str, Any]:
        own = {"processor": "Gemma's tokenizer", "prefix attention": "bidirectional"}
        return {**super().facts(), **own}


class PaliGemma2(StockBackbone):
    config_type = PaliGemma2Config
    text_attribute = "language_model"
    soft_caps = True
    bidirectional = True
    first_position = 1

    def stock_class(self) -> Any:
        from transformers import PaliGemmaModel

        return PaliGemmaModel

    def tiny_config(self) -> Any:
        import transformers

        sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
        return transformers.PaliGemmaConfig(
            vision_config={
                **sizes,
                "model_type": "siglip_vision_model",
                "num_hidden_layers": 1,
                "image_size": 28,
                "patch_size": 14,
                "vision_use_head": False,
            },
            text_config={
                **sizes,
                "model_type": "gemma2",
                "num_hidden_layers": 2,
                "num_key_value_heads": 1,
                "head_dim": 16,
                "query_pre_attn_scalar": 16,
                "vocab_size": 260,
                "sliding_window": 24,
            },
            image_token_index=256,
            projection_dim=32,
            hidden_size=32,
        )

    def prompt(self, instruction: str) -> list[int]:
        return [self.text.config.bos_token_id, *super().prompt(instruction)]

    def see(self, pixels: Tensor) -> Tensor:
        resized = pixels.shape[-1] != self.model.config.vision_config.image_size
        return self.model.get_image_features(pixels, interpolate_pos_encoding=resized).pooler_output
