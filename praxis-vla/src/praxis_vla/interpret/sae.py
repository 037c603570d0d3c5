"""The TopK sparse autoencoder."""

from types import SimpleNamespace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from praxis_vla.optimizer import minimize

_BATCH = 256
_FEWEST_STEPS, _MOST_STEPS = 200, 50_000
_AUX_WEIGHT = 1 / 32
_IDLE_STEPS = 10
_AT_ONCE = 2**24


class SAE(nn.Module):
    spread: Tensor

    def __init__(self, width: int, features: int, active: int) -> None:
        super().__init__()
        self.active = active
        self.register_buffer("spread", torch.ones(()))
        self.bias = nn.Parameter(torch.zeros(width))
        self.atoms = nn.Parameter(F.normalize(torch.randn(features, width)))
        self.encoder = nn.Parameter(self.atoms.detach().clone())

    @property
    def decoder(self) -> Tensor:
        """A unit direction for each feature."""
        return F.normalize(self.atoms)

    def prepare(self, x: Tensor) -> Tensor:
        centred = x / self.spread - self.bias
        return F.normalize(centred - centred.mean(1, keepdim=True))

    def _decode(self, scores: Tensor, count: int, decoder: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        values, which = scores.topk(count, sorted=False)
        values = values.relu()
        return F.embedding_bag(which, decoder, per_sample_weights=values, mode="sum"), values, which

    def fit(self, x: Tensor, epochs: int) -> None:
        self.spread = (x - x.mean(0)).square().mean().sqrt().clamp(min=1e-12)
        self.bias.data = x.mean(0) / self.spread
        idle = torch.zeros(len(self.atoms), device=x.device)

        def loss() -> Tensor:
            prepared = self.prepare(x[torch.randint(len(x), (_BATCH,))])
            scores, decoder = prepared @ self.encoder.T, self.decoder
            decoded, values, which = self._decode(scores, self.active, decoder)
            # A bias that could move its own target would grow until all samples looked alike.
            residual = prepared.detach() - decoded
            total = residual.square().sum(1).mean()
            idle.add_(1)[which[values > 0]] = 0
            if len(unused := (idle > _IDLE_STEPS).nonzero()[:, 0]):  # AuxK
                count = min(len(unused), 2 * self.active)
                extra = self._decode(scores[:, unused], count, decoder[unused])[0]
                total = total + _AUX_WEIGHT * (residual.detach() - extra).square().sum(1).mean()
            return total

        steps = min(max(epochs * len(x) // _BATCH, _FEWEST_STEPS), _MOST_STEPS)
        rate = 0.1 / x.shape[1] ** 0.5  # A share of a unit vector's typical value.
        minimize(self, loss, SimpleNamespace(steps=steps, learning_rate=rate), "an autoencoder")

    @torch.no_grad()
    def encode(self, x: Tensor) -> sparse.csr_array:
        """Samples × features."""
        found = [
            (self.prepare(part) @ self.encoder.T).topk(self.active, sorted=False)
            for part in x.split(_AT_ONCE // len(self.atoms))
        ]
        values, which = (
            torch.cat(column).flatten().cpu().numpy() for column in zip(*found, strict=True)
        )
        starts = np.arange(len(x) + 1) * self.active
        codes = sparse.csr_array((values.clip(min=0), which, starts), (len(x), len(self.atoms)))
        codes.eliminate_zeros()
        codes.sort_indices()
        return codes

    @torch.no_grad()
    def nmse(self, x: Tensor) -> float:
        """Its squared error over that of the mean, on prepared samples. NaN if all are equal."""
        prepared = self.prepare(x).cpu().numpy()
        error = np.square(prepared - self.encode(x) @ self.decoder.cpu().numpy()).sum()
        spread = np.square(prepared - prepared.mean(0)).sum()
        return float(error / spread) if spread > 1e-9 else np.nan


def agreement(decoder: Tensor, other: Tensor) -> np.ndarray:
    """For each direction, its best cosine with one of the other's."""
    parts = decoder.split(_AT_ONCE // max(len(other), 1))
    return torch.cat([(part @ other.T).amax(1) for part in parts]).detach().cpu().numpy()
