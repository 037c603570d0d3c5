"""QueST (Mete et al., 2024): a causal encoder gives one FSQ token for every four steps."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from praxis_vla.codecs import Properties
from praxis_vla.codecs.learned import (
    Decoder,
    LearnedCodec,
    LearnedConfig,
    Levels,
    Quantizer,
)
from praxis_vla.layers import Encoder, positions
from praxis_vla.settings import ImpossibleCell

_CONVOLUTIONS = ((5, 2), (3, 2), (3, 1))  # Kernel and stride.


class QueSTConfig(LearnedConfig):
    levels: Levels = (8, 5, 5, 5)

    def properties(self, horizon: int, dim: int) -> Properties:
        if horizon % 4:
            raise ImpossibleCell(f"quest needs a horizon that is a multiple of 4, not {horizon}.")
        return Properties(horizon // 4, math.prod(self.levels))


class QueST(LearnedCodec):
    config_type = QueSTConfig

    def __init__(self, config: QueSTConfig, horizon: int, dim: int) -> None:
        super().__init__(config, horizon, dim)
        width, tokens = config.width, self.properties.tokens
        self.embed = nn.Linear(dim, width)
        self.convolutions = nn.Sequential()
        for kernel, stride in _CONVOLUTIONS:
            # Padded on the left alone, so that an output ends on the last step that it covers.
            pad = nn.ConstantPad1d((kernel - stride, 0), 0.0)
            self.convolutions.extend([pad, nn.Conv1d(width, width, kernel, stride), nn.Mish()])
        self.times = positions(tokens, width)
        self.encoder = Encoder(config, config.encoder_layers)
        self.quantizer = Quantizer(width, config.levels)
        self.decoder = Decoder(config, tokens, horizon, dim)

    def latents(self, chunks: Tensor) -> Tensor:
        hidden = self.convolutions(self.embed(chunks).mT).mT
        causal = torch.ones(len(self.times), len(self.times), device=chunks.device).tril().bool()
        return self.encoder(F.layer_norm(hidden, hidden.shape[-1:]) + self.times, causal)

    def loss(self, chunks: Tensor, rows: Tensor) -> Tensor:
        codes, _ = self.quantizer(self.latents(chunks[rows]))
        return F.l1_loss(self.decoder(codes), chunks[rows])

    def encode(self, chunks: Tensor) -> Tensor:
        return self.quantizer(self.latents(chunks))[1]

    def decode(self, tokens: Tensor) -> Tensor:
        self.check_tokens(tokens)
        return self.decoder(self.quantizer.codes(tokens))
