"""SmolVLM2: a SigLIP tower, a pixel shuffle and a Llama, with a causal prefix."""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from praxis_vla.backbones.stock import StockBackbone, StockConfig
from praxis_vla.kernels import on_onednn, product, register_attention

_PIXELS_IN_CACHE = 2**18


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

    def tower_attention(self) -> str:
        return register_attention()

    def see(self, pixels: Tensor) -> Tensor:
        if pixels.is_cpu and len(pixels) > (size := _PIXELS_IN_CACHE // pixels.shape[-1] ** 2):
            return torch.cat([self.see(part) for part in pixels.split(size)])
        tower = self.model.vision_model
        patches = pixels[:, 0, :: tower.patch_size, :: tower.patch_size]
        hidden = tower.embeddings(pixels, torch.ones_like(patches, dtype=torch.bool))
        for layer in tower.encoder.layers:
            hidden = hidden + layer.self_attn(layer.layer_norm1(hidden))[0]
            hidden = hidden + _mlp(layer.mlp, layer.layer_norm2(hidden))
        return self.model.connector(tower.post_layernorm(hidden))


def _mlp(mlp: Any, x: Tensor) -> Tensor:
    if on_onednn(mlp.fc1.weight) and mlp.config.hidden_act == "gelu_pytorch_tanh":
        return mlp.fc2(product(x, mlp.fc1.weight, mlp.fc1.bias, gelu=True))
    return mlp(x)
