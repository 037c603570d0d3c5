"""One stream of a run: a vector for each query, episode after episode."""

import functools
from dataclasses import dataclass

import numpy as np


@dataclass
class Stream:
    values: np.ndarray  # (N, W)
    targets: np.ndarray | None  # (N, W): what FCS looks ahead to, if that is known
    bounds: np.ndarray  # Episode e holds the rows from bounds[e] up to bounds[e + 1]
    tasks: np.ndarray  # (episodes,)
    actions: np.ndarray  # (N, any): those played from each query on
    phases: np.ndarray  # (N,): 0 to 3, or -1 where unknown

    @functools.cached_property
    def episode(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.tasks)), np.diff(self.bounds))

    def with_future(self, ahead: int) -> np.ndarray:
        """The rows whose episode goes on for so many more queries."""
        rows = np.arange(self.bounds[-1])
        return rows[rows + ahead < self.bounds[self.episode + 1]]
