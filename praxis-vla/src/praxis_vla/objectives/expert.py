"""The action expert: a transformer over the chunk that reads the backbone, layer by layer."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from praxis_contracts import PraxisError
from praxis_vla.kernels import attend
from praxis_vla.objectives import Steering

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

    def forward(
        self, x: Tensor, context: tuple[Tensor, Tensor] | None, mask: Tensor, own: int, gate: Any
    ) -> Tensor:
        """Tokens after the first `own` are added ones. They are read under a softmax of their
        own, so that a gate of zero leaves the chunk as it would be without them."""
        projected = self.project(self.norms[0](x))
        if context is None:
            queries, keys, values = self.heads(projected, 3)
            read = attend(queries, keys[:, :, :own], values[:, :, :own])
            if own < x.shape[1]:
                added = keys[:, :, own:], values[:, :, own:]
                read = read + gate * attend(queries, *added)
        else:
            read = attend(self.heads(projected, 1)[0], *context, mask)
        x = x + self.output(read.transpose(1, 2).flatten(2))
        switch, value = self.up(self.norms[1](x)).chunk(2, dim=-1)
        return x + self.down(F.silu(switch) * value)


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

    def context(self, states: Sequence[Tensor], steering: Steering) -> Context:
        """Computed once for a query, whatever the number of denoising steps."""
        layers: Any = self.layers
        return [
            None if read is None else layer.heads(layer.context(steering.context(states[read])), 2)
            for layer, read in zip(layers, self.reads, strict=True)
        ]

    def forward(
        self, x: Tensor, context: Context, valid: Tensor, added: Tensor | None, gates: Tensor | None
    ) -> Tensor:
        """`added` and `gates` are a steering's."""
        mask, own = torch.where(valid, 0.0, -torch.inf)[:, None, None], x.shape[1]
        if added is not None:
            if None not in self.reads:
                raise PraxisError("an expert of one layer reads no added token. Give it two.")
            x = torch.cat([x, added], dim=1)
        for number, layer in enumerate(self.layers):
            gate = None if gates is None else gates[number]
            x = layer(x, context[number], mask, own, gate)
        return self.norm(x[:, :own])
