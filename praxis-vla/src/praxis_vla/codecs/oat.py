"""OAT: ordered action tokens. Nested dropout makes every prefix a coarser whole chunk."""

import math
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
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
from praxis_vla.settings import Acts, ImpossibleCell


class OrderedConfig(LearnedConfig):
    levels: Levels = (8, 5, 5, 5)
    nested_dropout: bool = True
    stop_after: Annotated[int | None, Acts.AT_INFERENCE] = Field(None, ge=1)
    """Generate and decode only so many tokens."""

    def ordered(self, cuts: list[int], **schedule: Any) -> Properties:
        """`cuts` are the lengths that dropout keeps. The last is the whole."""
        trained = cuts if self.nested_dropout else cuts[-1:]
        if self.stop_after not in (None, *trained):
            raise ImpossibleCell(
                f"{self.name} is trained to decode {trained} tokens, so it cannot stop after "
                f"{self.stop_after}."
            )
        return Properties(
            cuts[-1],
            math.prod(self.levels),
            prefixes=tuple(cuts[:-1]),
            stop_after=self.stop_after,
            **schedule,
        )


class OATConfig(OrderedConfig):
    tokens: int = Field(8, ge=1, le=256)

    def properties(self, horizon: int, dim: int) -> Properties:
        return self.ordered([*(2**i for i in range((self.tokens - 1).bit_length())), self.tokens])


class OAT(LearnedCodec):
    config_type: ClassVar[type[OrderedConfig]] = OATConfig
    sees: Tensor

    def __init__(self, config: OrderedConfig, horizon: int, dim: int) -> None:
        super().__init__(config, horizon, dim)
        tokens = self.properties.tokens
        self.embed = nn.Linear(dim, config.width)
        self.times = positions(horizon, config.width)
        self.registers = nn.Parameter(torch.randn(tokens, config.width))
        self.encoder = Encoder(config, config.encoder_layers)
        self.quantizer = Quantizer(config.width, config.levels)
        self.dropped = nn.Parameter(torch.zeros(config.width))
        self.decoder = Decoder(config, tokens, horizon, dim)
        # All see the actions. A register also sees itself and the blocks before its own.
        sizes = torch.tensor(self.properties.blocks or (1,) * tokens)
        block = torch.arange(len(sizes)).repeat_interleave(sizes)
        sees = torch.zeros(horizon + tokens, horizon + tokens, dtype=torch.bool)
        sees[:, :horizon] = True
        sees[horizon:, horizon:] = (block < block[:, None]) | torch.eye(tokens, dtype=torch.bool)
        self.register_buffer("sees", sees, persistent=False)

    def latents(self, chunks: Tensor) -> Tensor:
        registers = self.registers.expand(len(chunks), -1, -1)
        hidden = torch.cat([self.embed(chunks) + self.times, registers], dim=1)
        return self.encoder(hidden, self.sees)[:, self.horizon :]

    def _decode(self, codes: Tensor, kept: Tensor | int) -> Tensor:
        keep = torch.arange(self.properties.tokens, device=codes.device)[:, None] < kept
        return self.decoder(torch.where(keep, codes, self.dropped))

    def loss(self, chunks: Tensor, rows: Tensor) -> Tensor:
        shorter = self.properties.prefixes if self.config.nested_dropout else ()
        cuts = torch.tensor([*shorter, self.properties.tokens])
        kept = cuts[torch.randint(len(cuts), (len(rows), 1, 1))].to(chunks.device)
        codes, _ = self.quantizer(self.latents(chunks[rows]))
        return F.mse_loss(self._decode(codes, kept), chunks[rows])

    def encode(self, chunks: Tensor) -> Tensor:
        return self.quantizer(self.latents(chunks))[1]

    def decode(self, tokens: Tensor) -> Tensor:
        self.check_tokens(tokens)
        padded = F.pad(tokens, (0, self.properties.tokens - tokens.shape[1]))
        return self._decode(self.quantizer.codes(padded), tokens.shape[1])
