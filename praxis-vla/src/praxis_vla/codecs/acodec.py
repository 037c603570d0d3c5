"""ACodec, after ActionCodec: a Perceiver whose VQ tokens do not see each other, so that one block
can predict them all."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from praxis_vla.codecs import Properties
from praxis_vla.codecs.learned import Decoder, LearnedCodec, LearnedConfig
from praxis_vla.layers import positions


class ACodecConfig(LearnedConfig):
    encoder_layers: int = Field(6, ge=1, le=64)
    decoder_layers: int = Field(6, ge=1, le=64)
    tokens: int = Field(16, ge=1, le=256)
    vocabulary: int = Field(2048, ge=2, le=65536)
    contrastive: float = Field(0.01, ge=0)
    """The weight of InfoNCE between a chunk and the one a step later."""

    def properties(self, horizon: int, dim: int) -> Properties:
        return Properties(self.tokens, self.vocabulary, blocks=(self.tokens,))


class _Read(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, latents: Tensor, steps: Tensor) -> Tensor:
        latents = latents + self.attention(self.norm(latents), steps, steps, need_weights=False)[0]
        return latents + self.mlp(latents)


class ACodec(LearnedCodec):
    config_type = ACodecConfig

    def __init__(self, config: ACodecConfig, horizon: int, dim: int) -> None:
        from vector_quantize_pytorch import VectorQuantize

        super().__init__(config, horizon, dim)
        self.embed = nn.Linear(dim, config.width)
        self.times = positions(horizon, config.width)
        self.queries = nn.Parameter(torch.randn(config.tokens, config.width))
        layers = [_Read(config.width, config.heads) for _ in range(config.encoder_layers)]
        self.encoder = nn.ModuleList(layers)
        self.norm = nn.LayerNorm(config.width)
        self.vq = VectorQuantize(
            config.width,
            config.vocabulary,
            codebook_dim=8,
            decay=0.99,
            commitment_weight=0.25,
            dead_code_threshold_ratio=0.1,
            sync_codebook=False,
        )
        self.decoder = Decoder(config, config.tokens, horizon, dim)

    def latents(self, chunks: Tensor) -> Tensor:
        steps, latents = self.embed(chunks) + self.times, self.queries.expand(len(chunks), -1, -1)
        for layer in self.encoder:
            latents = layer(latents, steps)
        return self.norm(latents)

    def loss(self, chunks: Tensor, rows: Tensor) -> Tensor:
        now, later = chunks[rows], chunks[(rows + 1) % len(chunks)]
        # The next row is the next step, except where an episode ends.
        follows = (now[:, 1:] == later[:, :-1]).flatten(1).all(1)
        latents, next_latents = self.latents(torch.cat([now, later])).chunk(2)
        codes, _, commitment = self.vq(latents)
        a, b = (F.normalize((z - latents.mean(0)).flatten(1)) for z in (latents, next_latents))
        pairs = torch.arange(len(rows), device=rows.device)
        contrast = (F.cross_entropy(a @ b.T / 0.1, pairs, reduction="none") * follows).mean()
        error = F.mse_loss(self.decoder(codes), now)
        return error + commitment.sum() + self.config.contrastive * contrast

    def encode(self, chunks: Tensor) -> Tensor:
        return self.vq(self.latents(chunks))[1].long()

    def decode(self, tokens: Tensor) -> Tensor:
        self.check_tokens(tokens)
        return self.decoder(self.vq.get_output_from_indices(tokens))
