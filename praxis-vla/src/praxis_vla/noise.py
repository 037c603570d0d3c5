"""Random numbers that belong to a row, so that batching, devices and resuming never change them."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor


class Noise:
    def __init__(self, keys: Iterable[Sequence[int]], device: torch.device | str = "cpu") -> None:
        self._generators = [np.random.default_rng(list(key)) for key in keys]
        self._device = device

    def normal(self, *shape: int) -> Tensor:
        """(B, *shape)"""
        return self._draw(lambda generator: generator.standard_normal(shape, np.float32))

    def uniform(self, *shape: int) -> Tensor:
        """(B, *shape) in [0, 1)"""
        return self._draw(lambda generator: generator.random(shape, np.float32))

    def _draw(self, draw: Callable[[np.random.Generator], np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack(list(map(draw, self._generators)))).to(self._device)
