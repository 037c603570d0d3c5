"""The future consistency score, and the controls that say whether it is more than chance."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch.nn import functional as F

from praxis_vla.interpret.stream import Stream

CONTROLS = ("z_directions", "z_time", "z_episodes")
_SHUFFLES = 12
_LEAST_SPREAD = 1e-4  # Below this, a control's spread is rounding.


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)


def mean_of_known(rows: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    return ratio(np.nansum(rows, 0), (~np.isnan(rows)).sum(0))


class Foresight:
    """A feature's FCS is its direction times its activation-weighted mean of later unit latents.

    That mean is one sparse product, whose weights serve every shuffle.
    """

    def __init__(
        self, codes: sparse.csr_array, decoder: np.ndarray, stream: Stream, horizon: int
    ) -> None:
        self._stream, self._decoder = stream, F.normalize(torch.from_numpy(decoder).float())
        weights = sparse.csr_array(codes.shape[::-1], dtype=np.float32)
        known = np.zeros(codes.shape[1])
        for ahead in range(1, horizon + 1):
            rows = stream.with_future(ahead)
            part = codes[rows].tocoo()
            totals = part.sum(0)
            known += totals > 0
            places = part.col, rows[part.row] + ahead
            weights = weights + sparse.csr_array(
                (part.data / totals[part.col], places), weights.shape
            )
        self._weights, self._known = weights, known

    def _mean_future(self, latents: torch.Tensor, order: np.ndarray) -> torch.Tensor:
        """Features × W, where the latent of row i is taken from the row `order[i]`."""
        weights = self._weights
        rows, starts = (
            torch.from_numpy(x).long() for x in (order[weights.indices], weights.indptr[:-1])
        )
        shares = torch.from_numpy(weights.data).float()
        return F.embedding_bag(rows, latents, starts, mode="sum", per_sample_weights=shares)

    def _score(self, future: torch.Tensor) -> np.ndarray:
        return ratio((future * self._decoder).sum(1).double().numpy(), self._known)

    def scores(self) -> dict[str, np.ndarray]:
        """`fcs`, a z-score for each control, and `z`, the least of those that could be made."""
        stream, generator = self._stream, np.random.default_rng(0)
        if stream.targets is None:
            return dict.fromkeys(("fcs", *CONTROLS, "z"), np.full(len(self._known), np.nan))
        latents = F.normalize(torch.from_numpy(stream.targets).float())
        future = self._mean_future(latents, np.arange(len(latents)))
        real = self._score(future)
        # A random unit direction's product with a vector has the mean 0 and this deviation.
        chance = ratio(future.norm(dim=1).numpy(), self._known) / np.sqrt(latents.shape[1])
        found = {"z_directions": real / np.maximum(chance, _LEAST_SPREAD)}
        for name, shuffle in (("z_time", _other_times), ("z_episodes", _other_episodes)):
            orders = (shuffle(stream, generator) for _ in range(_SHUFFLES))
            nulls = np.array([self._score(self._mean_future(latents, order)) for order in orders])
            found[name] = (real - nulls.mean(0)) / np.maximum(nulls.std(0, ddof=1), _LEAST_SPREAD)
        return {"fcs": real, **found, "z": np.fmin.reduce(list(found.values()))}


def _other_times(stream: Stream, generator: np.random.Generator) -> np.ndarray:
    return np.lexsort((generator.random(len(stream.episode)), stream.episode))


def _other_episodes(stream: Stream, generator: np.random.Generator) -> np.ndarray:
    """The same share of the way through another episode: of the same task, if it has one."""
    episodes = np.arange(len(stream.tasks))
    partner = np.roll(episodes, 1)
    for task in np.unique(stream.tasks):
        if len(own := episodes[stream.tasks == task]) > 1:
            partner[own] = own[
                (np.arange(len(own)) + generator.integers(1, len(own), len(own))) % len(own)
            ]
    lengths, own = np.diff(stream.bounds), stream.episode
    share = (np.arange(len(own)) - stream.bounds[own]) / lengths[own]
    return stream.bounds[partner[own]] + (share * lengths[partner[own]] + 1e-9).astype(int)
