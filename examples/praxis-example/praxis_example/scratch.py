"""A backbone in plain torch, with no pretrained weights: patches of pixels and bytes of text."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from praxis_vla.backbones import Backbone, BackboneConfig, Prefix, States

PATCH, HEADS, LONGEST = 8, 4, 1024


class ScratchConfig(BackboneConfig):
    tune: Literal["language"] = "language"  # The only one that it implements.
    image_size: int = 32
    width: int = 64


class Scratch(Backbone):
    config_type = ScratchConfig

    def __init__(self, config: ScratchConfig, state_dim: int, source: str = "") -> None:
        super().__init__(config, state_dim, source)
        self.width, self.depth, self.embedding_scale = config.width, 2, 1.0
        self.patches = nn.Linear(3 * PATCH**2, self.width)
        self.bytes, self.places = nn.Embedding(256, self.width), nn.Embedding(LONGEST, self.width)
        self.state, self.norm = nn.Linear(state_dim, self.width), nn.LayerNorm(self.width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(self.width, HEADS, 4 * self.width, 0.0, batch_first=True)
            for _ in range(self.depth)
        )

    def encode_images(self, images: Tensor) -> Tensor:
        """Its output is cached, so all that trains comes after it."""
        pixels = F.adaptive_avg_pool2d(images.permute(0, 3, 1, 2) / 255, self.config.image_size)
        return F.unfold(pixels, PATCH, stride=PATCH).mT

    def embed(self, features: Tensor, instructions: Sequence[str], state: Tensor) -> Prefix:
        texts = [torch.tensor(list(text.encode()), dtype=torch.long) for text in instructions]
        ids = nn.utils.rnn.pad_sequence(texts, batch_first=True, padding_value=-1).to(state.device)
        images = self.patches(features.flatten(1, 2))
        parts = [images, self.bytes(ids.clamp(min=0)), self.state(state)[:, None]]
        valid = F.pad(ids >= 0, (images.shape[1], 1), value=True)
        return Prefix(torch.cat(parts, dim=1), valid, valid.cumsum(1)[None])

    def forward(
        self,
        prefix: Prefix,
        suffix: Tensor | None = None,
        stages: Tensor | None = None,
        remember: bool = False,
    ) -> States:
        if suffix is None or stages is None:
            suffix, stages = prefix.embeddings[:, :0], prefix.positions[0, 0, :0]
        length = prefix.valid.shape[1]
        valid = F.pad(prefix.valid, (0, len(stages)), value=True)
        groups = F.pad(stages + 1, (length, 0))  # The prefix is the group 0.
        hidden = torch.cat([prefix.embeddings, suffix], dim=1) + self.places(valid.cumsum(1))
        layers = []
        for layer in self.layers:
            hidden = layer(hidden, groups > groups[:, None], ~valid)
            layers.append(hidden[:, :length])
        return States(layers, prefix.valid, self.norm(hidden[:, length:]), [prefix, suffix, stages])

    def extend(self, memory: Any, block: Tensor) -> Tensor:
        """It computes everything again, where a large model would keep its keys and values."""
        prefix, suffix, stages = memory
        stages = torch.cat([stages, (stages[-1] + 1).expand(block.shape[1])])
        memory[1:] = torch.cat([suffix, block], dim=1), stages
        return self(prefix, *memory[1:]).suffix[:, -block.shape[1] :]
