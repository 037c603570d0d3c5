"""What a stock layer's attention is handed: who may see whom, and what earlier passes left."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


class KeyValues:
    """Each layer's keys and values so far, behind the one method that stock layers call."""

    def __init__(self) -> None:
        self._layers: dict[int, tuple[Tensor, Tensor]] = {}

    def update(self, keys: Tensor, values: Tensor, layer: int, *unused: Any) -> tuple[Tensor, ...]:
        if known := self._layers.get(layer):
            keys, values = torch.cat([known[0], keys], 2), torch.cat([known[1], values], 2)
        self._layers[layer] = keys, values
        return keys, values


@dataclass
class Memory:
    cache: KeyValues
    valid: Tensor  # (B, tokens so far)
    next_position: Tensor  # (1, B, 1)


def stage_mask(valid: Tensor, groups: Tensor, queries: int, window: int | None) -> Tensor:
    """(B, 1, queries, keys) to add to the scores. The queries are the last of the keys."""
    own = groups[-queries:, None]
    sees = (groups <= own) & valid[:, None]
    if window is not None:  # Distance does not count padding, and a group always sees itself.
        index = valid.cumsum(1)
        sees = sees & ((index[:, -queries:, None] - index[:, None] < window) | (groups == own))
    mask, kind = torch.where(sees, 0.0, -torch.inf)[:, None], valid.device.type
    return mask.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else mask
