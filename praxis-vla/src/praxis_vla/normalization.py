"""Scale each dimension of actions or states to about [-1, 1], and back."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

Method = Literal["quantile", "min-max", "mean-std"]

LIMIT = 10.0
"""No training value is scaled beyond this."""


class Normalizer(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(dim))
        self.register_buffer("spread", torch.ones(dim))

    @classmethod
    def fit(cls, values: np.ndarray, method: Method) -> "Normalizer":
        """From all training frames (N, dim), never from statistics stored with a dataset."""
        normalizer = cls(values.shape[1])
        for dim, column in enumerate(values.T):
            column = column.astype(np.float64)
            lowest, highest = low, high = column.min(), column.max()
            if method == "quantile":
                low, high = np.quantile(column, [0.01, 0.99])
            elif method == "mean-std":
                low, high = column.mean() - column.std(), column.mean() + column.std()
            centre, spread = (low + high) / 2, (high - low) / 2
            if max(highest - centre, centre - lowest) > LIMIT * spread:  # It is rarely used.
                centre, spread = (lowest + highest) / 2, (highest - lowest) / 2
            normalizer.centre[dim], normalizer.spread[dim] = centre, spread
        return normalizer

    def forward(self, values: Tensor) -> Tensor:
        """A dimension that was constant in training gives 0, and inverts to that constant."""
        scaled = torch.where(self.spread > 0, (values - self.centre) / self.spread, 0.0)
        return scaled.clamp(-LIMIT, LIMIT)

    def invert(self, values: Tensor) -> Tensor:
        return values * self.spread + self.centre
