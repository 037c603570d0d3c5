"""Block-autoregressive prediction of action tokens, by the backbone itself.

Slot j of the suffix predicts token j. A stage's slots hold the block before it, and then learned
placeholders. Action tokens have their own embedding and head, so ids never pass through text.
"""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from praxis_vla.backbones import Backbone, Prefix, States
from praxis_vla.codecs import PAD, Codec, Properties
from praxis_vla.noise import Noise
from praxis_vla.objectives import ObjectiveConfig
from praxis_vla.settings import ImpossibleCell


class TokenConfig(ObjectiveConfig):
    schedule: (
        Literal["codec", "token-wise", "growing", "one-block"]
        | PositiveInt
        | tuple[PositiveInt, ...]
    ) = "codec"
    """The codec's usual one, a named one, one block size, or each block's size."""

    def blocks(self, codec: Properties) -> tuple[int, ...]:
        length = codec.tokens
        usual = codec.blocks or (1,) * length
        match self.schedule:
            case "codec":
                return usual
            case "token-wise":
                sizes = [1] * length
            case "one-block":
                sizes = [length]
            case "growing":  # 1, 1, 2, 4, … and the last block takes what is left.
                sizes = [1, *(2**i for i in range(length.bit_length() - 1))]
                sizes[-1] += length - sum(sizes)
            case int(size):
                sizes = [size] * max(length // size, 1)
            case listed:
                sizes = list(listed)
        if not codec.total and set(sizes) != {1}:
            raise ImpossibleCell(
                "this codec's sequences vary in length and decode only under a mask on each token, "
                "so its schedule must be token-wise."
            )
        if sum(sizes) != length or sizes != sorted(sizes):
            raise ImpossibleCell(
                f"the schedule {self.schedule} does not split the codec's {length} tokens into "
                "blocks that never shrink."
            )
        if codec.blocks_required and tuple(sizes) != usual:
            raise ImpossibleCell(f"this codec is trained for the blocks {list(usual)} alone.")
        return tuple(sizes)


class TokenLane(nn.Module):
    stages: Tensor
    sources: Tensor

    def __init__(self, blocks: tuple[int, ...], vocabulary: int, backbone: Backbone) -> None:
        super().__init__()
        self.blocks = blocks
        scale = backbone.embedding_scale
        self.embeddings = nn.Parameter(torch.randn(vocabulary, backbone.width) * scale)
        self.slots = nn.Parameter(torch.randn(sum(blocks), backbone.width) * scale)
        self.head = nn.Linear(backbone.width, vocabulary)
        nn.init.normal_(self.head.weight, std=0.1 / backbone.width**0.5)
        stages: list[int] = []
        sources: list[int] = []  # Which token each slot holds, or -1.
        for stage, (before, size) in enumerate(zip((0, *blocks), blocks, strict=False)):
            sources += [*range(len(stages) - before, len(stages)), *[-1] * (size - before)]
            stages += [stage] * size
        self.register_buffer("stages", torch.tensor(stages), persistent=False)
        self.register_buffer("sources", torch.tensor(sources), persistent=False)

    def _inputs(self, tokens: Tensor, slots: slice) -> Tensor:
        sources = self.sources[slots]
        held = F.embedding(tokens[:, sources].clamp(min=0), self.embeddings)
        return self.slots[slots] + held * (sources >= 0)[:, None]

    def logits(self, backbone: Backbone, prefix: Prefix, tokens: Tensor) -> tuple[Tensor, States]:
        """All stages in one pass, given the true tokens: (B, L, V)."""
        slots = slice(tokens.shape[1])
        states = backbone(prefix, self._inputs(tokens, slots), self.stages[slots])
        return self.head(states.suffix).float(), states

    def loss(self, backbone: Backbone, prefix: Prefix, tokens: Tensor) -> tuple[Tensor, States]:
        """Each sample's mean cross-entropy."""
        logits, states = self.logits(backbone, prefix, tokens)
        each = F.cross_entropy(
            logits.flatten(0, 1), tokens.flatten(), ignore_index=PAD, reduction="none"
        )
        return each.view_as(tokens).sum(1) / (tokens != PAD).sum(1), states

    def generate(
        self,
        backbone: Backbone,
        prefix: Prefix,
        codec: Codec,
        noise: Noise,
        temperature: float = 0.0,
        top_k: int | None = None,
    ) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """Tokens (B, n), how many of each row's the codec's mask changed, and the streams."""
        wanted = codec.properties.stop_after or len(self.slots)
        tokens = prefix.positions.new_full((len(prefix.valid), len(self.slots)), PAD)
        changed, start, memory = torch.zeros_like(tokens[:, 0]), 0, None
        for size in self.blocks:
            allowed = codec.allowed(tokens[:, :start])
            if start >= wanted or (allowed is not None and not allowed.any()):
                break
            slots = slice(start, start := start + size)
            if memory is None:
                states = backbone(prefix, self._inputs(tokens, slots), self.stages[slots], True)
                hidden, memory, last = states.suffix, states.memory, states.suffix[:, -1]
            else:
                hidden = backbone.extend(memory, self._inputs(tokens, slots))
            logits = self.head(hidden).float()
            # An argmax would turn these into token 0, and so into a plausible action.
            torch._assert_async(logits.isfinite().all(), "the cell's logits are not finite")
            gumbel = (
                -(-noise.uniform(*logits.shape[1:]).log()).log() * temperature if temperature else 0
            )
            tokens[:, slots] = free = _choose(logits, gumbel, top_k)
            if allowed is not None:
                going = allowed.any(1, keepdim=True)
                masked = _choose(logits.masked_fill(~allowed[:, None], -torch.inf), gumbel, top_k)
                tokens[:, slots] = torch.where(going, masked, PAD)
                changed += (going & (masked != free)).sum(1)
            last = hidden[:, -1] if allowed is None else torch.where(going, hidden[:, -1], last)
        streams = {"current": states.layers[-1][:, -1], "action": last}
        return tokens[:, : min(start, wanted)], changed, streams


def _choose(logits: Tensor, gumbel: Tensor | float, top_k: int | None) -> Tensor:
    if top_k is not None and top_k < logits.shape[-1]:
        logits = logits.masked_fill(logits < logits.topk(top_k).values[..., -1:], -torch.inf)
    return (logits + gumbel).argmax(-1)
