"""The action expert: a transformer over the chunk that reads the backbone, layer by layer."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Context = list[tuple[Tensor, Tensor] | None]
"""For each layer that reads the backbone, its keys and values (B, heads, P, size)."""


class _Layer(nn.Module):
    def __init__(self, width: int, context_width: int | None) -> None:
        """With a `context_width` it attends to the context, and otherwise to its own tokens."""
        super().__init__()
        self.size = min(width, 64)
        inner, hidden = width // self.size * self.size, 32 * math.ceil(width / 12)
        self.norms = nn.ModuleList(nn.RMSNorm(width, eps=1e-6) for _ in range(2))
        self.project = nn.Linear(width, inner * (1 if context_width else 3), bias=False)
        if context_width:
            self.context = nn.Sequential(
                nn.RMSNorm(context_width, eps=1e-6), nn.Linear(context_width, 2 * inner, bias=False)
            )
        self.output = nn.Linear(inner, width, bias=False)
        self.up = nn.Linear(width, 2 * hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)

    def heads(self, packed: Tensor, parts: int) -> tuple[Tensor, ...]:
        return packed.unflatten(-1, (parts, -1, self.size)).permute(2, 0, 3, 1, 4).unbind()

    def forward(self, x: Tensor, context: tuple[Tensor, Tensor] | None, mask: Tensor) -> Tensor:
        projected = self.project(self.norms[0](x))
        if context is None:
            queries, keys, values = self.heads(projected, 3)
            read = F.scaled_dot_product_attention(queries, keys, values)
        else:
            read = F.scaled_dot_product_attention(self.heads(projected, 1)[0], *context, mask)
        x = x + self.output(read.transpose(1, 2).flatten(2))
        gate, value = self.up(self.norms[1](x)).chunk(2, dim=-1)
        return x + self.down(F.silu(gate) * value)


class Expert(nn.Module):
    """It depends on the backbone's width and depth alone."""

    def __init__(self, width: int, depth: int, context_width: int, context_depth: int) -> None:
        super().__init__()
        # Counted from the end, so that the backbone's last layer is always read.
        self.reads = [
            math.ceil((i + 1) * context_depth / depth) - 1 if (depth - i) % 2 else None
            for i in range(depth)
        ]
        self.layers = nn.ModuleList(
            _Layer(width, None if read is None else context_width) for read in self.reads
        )
        self.norm = nn.RMSNorm(width, eps=1e-6)

    def context(self, states: Sequence[Tensor]) -> Context:
        """Computed once for a query, whatever the number of denoising steps."""
        return [
            None if read is None else layer.heads(layer.context(states[read]), 2)  # type: ignore[operator]
            for layer, read in zip(self.layers, self.reads, strict=True)
        ]

    def forward(self, x: Tensor, context: Context, valid: Tensor) -> Tensor:
        mask = torch.where(valid, 0.0, -torch.inf)[:, None, None]
        for layer, own in zip(self.layers, context, strict=True):
            x = layer(x, own, mask)
        return self.norm(x)
