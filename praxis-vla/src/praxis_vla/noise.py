"""Random numbers that belong to a row, so that batching, devices and resuming never change them."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

Draw = Callable[[np.random.Generator], np.ndarray]


class Noise:
    def __init__(self, keys: Iterable[Sequence[int]], device: torch.device | str = "cpu") -> None:
        self._generators = [np.random.default_rng(list(key)) for key in keys]
        self._device = device

    def normal(self, *shape: int) -> Tensor:
        """(B, *shape)"""
        return self.draw(lambda generator: generator.standard_normal(shape, np.float32))

    def uniform(self, *shape: int) -> Tensor:
        """(B, *shape) in [0, 1)"""
        return self.draw(lambda generator: generator.random(shape, np.float32))

    def draw(self, how: Draw) -> Tensor:
        return torch.from_numpy(np.stack(list(map(how, self._generators)))).to(self._device)
