"""DINOv2's frozen patch features: the eyes of the heads and of the latent action model."""

from typing import Any, Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from praxis_vla import pretrained
from praxis_vla.pretrained import TINY
from praxis_vla.settings import Settings

_PATCH = 14
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class DinoConfig(Settings):
    model: str = "facebook/dinov2-small"
    revision: str | None = None
    image_size: int = Field(224, ge=_PATCH, le=518, multiple_of=_PATCH)
    grid: int = Field(4, ge=1, le=37)
    """The patches are averaged into so many rows and columns."""

    def source(self) -> str:
        return pretrained.identify(self.model, self.revision)

    def smoke(self) -> Self:
        return self.replace(model=TINY, revision=None, image_size=2 * _PATCH, grid=2)


class Dino(nn.Module):
    def __init__(self, config: DinoConfig, source: str) -> None:
        from transformers import Dinov2Config, Dinov2Model

        super().__init__()
        self.config = config
        with torch.random.fork_rng([]):
            if config.model == TINY:
                torch.default_generator.manual_seed(0)
                sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
                self.model: Any = Dinov2Model(Dinov2Config(**sizes))
            else:
                folder = pretrained.locate(config.model, source)
                self.model = pretrained.load(Dinov2Model, folder, None, "sdpa")
        self.requires_grad_(False).eval()
        self.width: int = self.model.config.hidden_size

    def encode_images(self, images: Tensor) -> Tensor:
        """uint8 RGB (N, height, width, 3) to (N, grid², width)."""
        size = self.config.image_size
        pixels = images.permute(0, 3, 1, 2).float() / 255
        pixels = F.interpolate(pixels, (size, size), mode="bilinear", antialias=True)
        mean, std = (pixels.new_tensor(values)[:, None, None] for values in (_MEAN, _STD))
        patches = self.model((pixels - mean) / std).last_hidden_state[:, 1:]
        planes = patches.mT.unflatten(2, (size // _PATCH, -1))
        return F.adaptive_avg_pool2d(planes, self.config.grid).flatten(2).mT.half()


class Whitener(nn.Module):
    """Takes from features (…, C, T, W) what each place always shows, and scales the rest to 1."""

    mean: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(()))

    def fit(self, features: Tensor) -> None:
        self.mean = features.mean(0)
        self.scale = (features - self.mean).square().mean().sqrt().clamp(min=1e-3)

    def forward(self, features: Tensor) -> Tensor:
        return (features.float() - self.mean) / self.scale
