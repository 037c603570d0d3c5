"""A corpus as the stages before a cell's training see it: normalized, with DINOv2's features."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from praxis_contracts import IMAGES, STATE, TASK
from praxis_vla.data.corpus import Corpus

if TYPE_CHECKING:
    from praxis_vla.data.store import RowStore


@dataclass
class Lessons:
    """Rows are the corpus's, and must be among its `pictured`. Arrays of rows have any shape."""

    corpus: Corpus
    store: "RowStore | None"
    scaling: Any
    device: torch.device

    def rows(self, *, held_out: bool = False) -> np.ndarray:
        pictured = self.corpus.pictured
        return pictured[self.corpus.held_out[self.corpus.episode_of[pictured]] == held_out]

    def batches(self, rows: np.ndarray | None = None, size: int = 128) -> list[np.ndarray]:
        rows = self.corpus.pictured if rows is None else rows
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def draw(self, rows: np.ndarray, count: int) -> np.ndarray:
        return rows[torch.randint(len(rows), (count,)).numpy()]

    def later(self, rows: np.ndarray, steps: int) -> np.ndarray:
        """The first pictured row at least so many steps on, or else the episode's last."""
        corpus = self.corpus
        last = np.searchsorted(corpus.pictured, corpus.bounds[corpus.episode_of[rows] + 1]) - 1
        return corpus.pictured[np.minimum(np.searchsorted(corpus.pictured, rows + steps), last)]

    def features(self, rows: np.ndarray) -> Tensor:
        """(…, C, T, W)"""
        assert self.store is not None
        (features,) = self.store.read(np.searchsorted(self.corpus.pictured, rows.ravel()))
        return features.to(self.device).float().unflatten(0, rows.shape)

    def states(self, rows: np.ndarray) -> Tensor:
        return self.scaling["states"](torch.from_numpy(self.corpus.states[rows])).to(self.device)

    def actions(self, rows: np.ndarray, steps: int) -> Tensor:
        """(…, steps, D)"""
        chunks = torch.from_numpy(self.corpus.chunks(rows.ravel(), steps))
        return self.scaling["actions"](chunks).to(self.device).unflatten(0, rows.shape)

    def instructions(self, rows: np.ndarray) -> list[str]:
        return [self.corpus.instructions[task] for task in self.corpus.tasks[rows]]

    def observations(self) -> Iterator[dict[str, Any]]:
        """For each pictured row, what a policy would be shown."""
        corpus = self.corpus
        for row, pictures in zip(corpus.pictured, corpus.pictures(), strict=True):
            keys = (IMAGES + camera for camera in corpus.contract.cameras)
            seen = {TASK: corpus.instructions[corpus.tasks[row]], STATE: corpus.states[row]}
            yield seen | dict(zip(keys, pictures, strict=True))
