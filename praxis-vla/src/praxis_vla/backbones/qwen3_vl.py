"""Qwen3-VL: positions on three axes, and visual features that also enter the first layers."""

import math
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from praxis_vla.backbones.stock import StockBackbone, StockConfig


class Qwen3VLConfig(StockConfig):
    model: str = "Qwen/Qwen3-VL-2B-Instruct"
    image_size: int = Field(256, ge=32, le=2048)
    pixels_per_token: ClassVar = 32

    def facts(self) -> dict[str, Any]:
        return {**super().facts(), "processor": "Qwen's tokenizer", "prefix attention": "causal"}


class Qwen3VL(StockBackbone):
    config_type = Qwen3VLConfig
    text_attribute = "language_model"

    def stock_class(self) -> Any:
        from transformers import Qwen3VLModel

        return Qwen3VLModel

    def tiny_config(self) -> Any:
        import transformers

        sizes = {"hidden_size": 32, "intermediate_size": 64}
        rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2]}
        return transformers.Qwen3VLConfig(
            vision_config={
                **sizes,
                "depth": 2,
                "num_heads": 2,
                "out_hidden_size": 32,
                "num_position_embeddings": 64,
                "deepstack_visual_indexes": [0, 1],
            },
            text_config={
                **sizes,
                "num_hidden_layers": 3,
                "num_attention_heads": 2,
                "num_key_value_heads": 1,
                "head_dim": 16,
                "vocab_size": 260,
                "rope_parameters": rope,
            },
            image_token_id=256,
            vision_start_token_id=257,
            vision_end_token_id=258,
            video_token_id=259,
        )

    def image_markers(self) -> tuple[list[int], list[int]]:
        return [self.model.config.vision_start_token_id], [self.model.config.vision_end_token_id]

    def image_positions(self, tokens: int) -> Tensor:
        side, index = math.isqrt(tokens), torch.arange(tokens)
        return torch.stack([0 * index, index // side, index % side])  # Time, row, column.

    def see(self, pixels: Tensor) -> Tensor:
        vision = self.model.config.vision_config
        patch, merge = vision.patch_size, vision.spatial_merge_size
        count, side = len(pixels), pixels.shape[-1] // patch
        # Patches that will merge lie together, and a still image fills each frame of a patch.
        patches = pixels.reshape(count, 3, *(side // merge, merge, patch) * 2)
        patches = patches.permute(0, 2, 5, 3, 6, 1, 4, 7).reshape(-1, 3, 1, patch, patch)
        patches = patches.expand(-1, -1, vision.temporal_patch_size, -1, -1).flatten(1)
        grid = torch.tensor([[1, side, side]] * count, device=pixels.device)
        seen = self.model.visual(patches, grid_thw=grid)
        features = torch.cat([seen.pooler_output, *seen.deepstack_features], dim=-1)
        return features.unflatten(0, (count, -1))
