"""A backbone on another transformers class: Idefics3, the class of the first SmolVLM."""

from typing import Any, ClassVar

from torch import Tensor

from praxis_vla.backbones.stock import StockBackbone, StockConfig


class Idefics3Config(StockConfig):
    model: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    image_size: int = 512
    pixels_per_token: ClassVar = 64


class Idefics3(StockBackbone):
    config_type = Idefics3Config
    text_attribute = "text_model"

    def stock_class(self) -> Any:
        from transformers import Idefics3Model  # Imported late, so that `check` stays quick.

        return Idefics3Model

    def tiny_config(self) -> Any:
        import transformers

        sizes = {
            "hidden_size": 16,
            "intermediate_size": 32,
            "num_attention_heads": 2,
            "num_hidden_layers": 2,
        }
        return transformers.Idefics3Config(
            vision_config={**sizes, "image_size": 512, "patch_size": 16},
            text_config={**sizes, "model_type": "llama", "vocab_size": 260},
            scale_factor=4,
            pad_token_id=259,
        )

    def see(self, pixels: Tensor) -> Tensor:
        return self.model.connector(self.model.vision_model(pixels).last_hidden_state)
