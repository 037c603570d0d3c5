"""The latent action model: what changed between two frames, in a few tokens."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from praxis_vla.data.lessons import Lessons
from praxis_vla.latent_actions import LatentActionsConfig, PretrainConfig, SuperviseConfig
from praxis_vla.layers import Encoder, positions, zeroed
from praxis_vla.optimizer import minimize

_SAMPLE = 256


class LatentActionModel(nn.Module):
    scale: Tensor

    def __init__(self, config: LatentActionsConfig, features: int, horizon: int) -> None:
        from vector_quantize_pytorch import VectorQuantize

        super().__init__()
        self.config, self.gap, width = config, config.gap or horizon, config.width
        self.register_buffer("scale", torch.ones(()))
        self.see, self.see_change = nn.Linear(features, width), nn.Linear(features, width)
        self.places = positions(config.dino.grid**2, width)
        self.queries = nn.Parameter(torch.randn(config.tokens, width))
        self.times = nn.Parameter(torch.randn(2, 1, width) * 0.1)
        self.spatial = nn.ModuleList(Encoder(config, 1) for _ in range(config.layers))
        self.temporal = nn.ModuleList(Encoder(config, 1) for _ in range(config.layers))
        self.to_code = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, config.code_width))
        self.vq = VectorQuantize(
            config.code_width,
            config.vocabulary,
            commitment_weight=0.25,
            decay=0.99,
            kmeans_init=True,
            dead_code_threshold_ratio=0.1,
            sync_codebook=False,
        )
        self.from_code = nn.Linear(config.code_width, width)
        self.slots = positions(config.tokens, width)
        self.decoder = Encoder(config, config.layers)
        self.change = nn.Sequential(nn.LayerNorm(width), zeroed(nn.Linear(width, features)))

    def encode(self, now: Tensor, then: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Codes (B, L, code), tokens (B, L) and the commitment loss, from features (B, T, W)."""
        first = self.see(F.layer_norm(now, now.shape[-1:])) + self.places
        frames = torch.stack([first, first + self.see_change((then - now) / self.scale)], dim=1)
        hidden = torch.cat([self.queries.expand(len(now), 2, -1, -1), frames], dim=2) + self.times
        for spatial, temporal in zip(self.spatial, self.temporal, strict=True):
            across = hidden.transpose(1, 2)
            hidden = temporal(across.flatten(0, 1)).view(across.shape).transpose(1, 2)
            hidden = spatial(hidden.flatten(0, 1)).view(hidden.shape)
        return self.vq(self.to_code(hidden[:, 1, : self.config.tokens]))

    def error(self, now: Tensor, then: Tensor, codes: Tensor) -> Tensor:
        """Of the later features, in units of how much features change."""
        seen = self.see(F.layer_norm(now, now.shape[-1:])) + self.places
        hidden = self.decoder(torch.cat([self.from_code(codes) + self.slots, seen], dim=1))
        return F.mse_loss(self.change(hidden[:, self.config.tokens :]), (then - now) / self.scale)

    def loss(self, now: Tensor, then: Tensor) -> Tensor:
        """Of features (B, views, T, W), with one view or two."""
        views = now.shape[1]
        now, then = now.flatten(0, 1), then.flatten(0, 1)
        codes, _, commitment = self.encode(now, then)
        loss = self.error(now, then, codes) + commitment.sum()
        if self.config.cross:  # Only the latent is swapped: each view keeps its own present.
            loss = loss + self.error(
                now, then, codes.unflatten(0, (-1, views)).flip(1).flatten(0, 1)
            )
        return loss

    def _pair(self, lessons: Lessons, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        return lessons.features(rows), lessons.features(lessons.later(rows, self.gap))

    def fit(self, lessons: Lessons) -> None:
        views, training = torch.tensor(self.config.cameras(lessons.corpus.contract)), lessons.rows()
        now, then = self._pair(lessons, lessons.draw(training, _SAMPLE))
        self.scale = (then - now)[:, views].square().mean().sqrt().clamp(min=1e-3)

        def loss() -> Tensor:
            now, then = self._pair(lessons, lessons.draw(training, self.config.batch_size))
            chosen = views[torch.rand(len(now), len(views)).argsort(1)[:, :2]]
            each = torch.arange(len(now))[:, None]
            return self.loss(now[each, chosen], then[each, chosen])

        minimize(self, loss, self.config, "the latent action model")

    @torch.no_grad()
    def label(self, lessons: Lessons, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """Codes and tokens from the first view, or the first camera if the data has no such."""
        names = [name.casefold() for name in lessons.corpus.contract.cameras]
        first = "".join(self.config.views[:1]).strip().casefold()
        view = names.index(first) if first in names else 0
        return self.encode(*(frame[:, view] for frame in self._pair(lessons, rows)))[:2]


class Pretrain(LatentActionModel):
    config_type = PretrainConfig


class Supervise(LatentActionModel):
    config_type = SuperviseConfig
