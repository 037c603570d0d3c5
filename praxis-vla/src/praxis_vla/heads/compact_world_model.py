"""A world-action model that trains on the study's data. From DINOv2's features, the instruction
and the state, it predicts the features a chunk later and the chunk."""

import copy
import itertools
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from praxis_contracts import TASK, Contract
from praxis_vla.data.lessons import Lessons
from praxis_vla.dino import Whitener
from praxis_vla.heads import Advisor, Memory, Notes, Seen
from praxis_vla.layers import Encoder, positions, zeroed
from praxis_vla.optimizer import minimize
from praxis_vla.sampling import spaced

_WORD_BUCKETS = 4096
_SAMPLE = 512


class _Network(nn.Module):
    def __init__(self, config: Any, contract: Contract, horizon: int, features: tuple[int, ...]):
        super().__init__()
        width, self.shape = config.width, (horizon, contract.action.dim)
        self.see = nn.Linear(features[2], width)
        self.words = nn.EmbeddingBag(_WORD_BUCKETS, width)
        self.feel = nn.Linear(contract.state_dim + 1, width)
        self.places = positions(features[0] * features[1] + 2, width)
        self.encoder = Encoder(config, config.layers)
        self.norm = nn.LayerNorm(width)
        self.change = zeroed(nn.Linear(width, features[2]))
        self.act = nn.Linear(width, horizon * contract.action.dim)

    def forward(self, now: Tensor, state: Tensor, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Features (B, C·T, W) and the chunk."""
        bags = [_hashed(text) for text in texts]
        starts = torch.tensor([0, *itertools.accumulate(map(len, bags[:-1]))], device=now.device)
        said = self.words(torch.tensor(list(itertools.chain(*bags)), device=now.device), starts)
        felt = self.feel(F.pad(state, (0, 1)))
        tokens = torch.cat([self.see(now), said[:, None], felt[:, None]], dim=1) + self.places
        hidden = self.norm(self.encoder(tokens))
        return now + self.change(hidden[:, :-2]), self.act(hidden[:, -1]).unflatten(1, self.shape)


def _hashed(text: str) -> list[int]:
    """Its words and their pairs, so that it needs no backbone's tokenizer."""
    words = ["", *text.casefold().split()]
    terms = words + list(map(" ".join, itertools.pairwise(words)))
    return [zlib.crc32(term.encode()) % _WORD_BUCKETS for term in terms]


class CompactWorldModel(Advisor):
    basis: Tensor

    def __init__(
        self, config: Any, contract: Contract, horizon: int, features: tuple[int, ...], source: str
    ) -> None:
        super().__init__(config, contract, horizon, features, source)
        self.whiten = Whitener(features)
        self.network = _Network(config, contract, horizon, features)
        self.register_buffer("basis", torch.zeros(features[2], config.future_width))

    def _features(self, lessons: Lessons, rows: np.ndarray, steps: int = 0) -> Tensor:
        return self.whiten(lessons.features(lessons.later(rows, steps))).flatten(1, 2)

    def _errors(self, network: _Network, lessons: Lessons, rows: np.ndarray) -> Tensor:
        now = self._features(lessons, rows)
        future, chunks = network(now, lessons.states(rows), lessons.instructions(rows))
        truth = self._features(lessons, rows, self.horizon), lessons.actions(rows, self.horizon)
        return torch.stack([F.mse_loss(future, truth[0]), F.mse_loss(chunks, truth[1])])

    def _train(self, network: _Network, lessons: Lessons, rows: np.ndarray) -> _Network:
        def loss() -> Tensor:
            return self._errors(network, lessons, lessons.draw(rows, self.config.batch_size)).sum()

        minimize(network, loss, self.config, "the world model")
        return network

    def _notes(self, network: _Network, now: Tensor, state: Tensor, texts: list[str]) -> Notes:
        future, chunks = network(now, state, texts)
        return {"future": (future @ self.basis).half(), "trajectory": chunks}

    def fit(self, lessons: Lessons) -> Iterator[Notes]:
        """A model is too good on its own data, and a policy would trust it too much. So each
        training episode's priors come from a model that never saw it."""
        corpus, training = lessons.corpus, lessons.rows()
        sample = lessons.features(lessons.draw(training, _SAMPLE))
        self.whiten.fit(sample)
        # The latent is the features' main directions, which all folds' models then share.
        flat = self.whiten(sample).flatten(0, 2)
        directions = torch.linalg.eigh(flat.T @ flat)[1].flip(1)[:, : self.basis.shape[1]]
        self.basis[:, : directions.shape[1]] = directions

        episodes = np.unique(corpus.episode_of[training])
        episodes = episodes[np.argsort(corpus.tasks[corpus.bounds[episodes]], kind="stable")]
        folds = min(self.config.folds, len(episodes)) if len(episodes) > 1 else 0
        fold_of = np.full(len(corpus.episodes), folds)
        fold_of[episodes] = np.arange(len(episodes)) % max(folds, 1)
        networks = [*(copy.deepcopy(self.network) for _ in range(folds)), self.network]
        for fold, network in enumerate(networks):
            unseen = (fold_of[corpus.episode_of[training]] == fold) & (fold < folds)
            self._train(network, lessons, training[~unseen])
        for batch in lessons.batches():
            for rows in np.split(batch, np.flatnonzero(np.diff(corpus.episode_of[batch])) + 1):
                given = self._features(lessons, rows), lessons.states(rows)
                network = networks[fold_of[corpus.episode_of[rows[0]]]]
                with torch.no_grad():
                    notes = self._notes(network, *given, lessons.instructions(rows))
                yield notes

    def advise(self, seen: Seen, memories: Sequence[Memory]) -> Notes:
        assert seen.features is not None
        now = self.whiten(seen.features).flatten(1, 2)
        texts = [observation[TASK] for observation in seen.observations]
        return self._notes(self.network, now, seen.state, texts) | {"present": now @ self.basis}

    def quality(self, lessons: Lessons) -> dict[str, float]:
        rows, training = lessons.rows(held_out=True), lessons.rows()
        rows = spaced(rows, _SAMPLE)
        mean = lessons.actions(spaced(training, 2**16), self.horizon).mean(0)
        features, actions = self._errors(self.network, lessons, rows).tolist()
        moved = self._features(lessons, rows, self.horizon) - self._features(lessons, rows)
        spread = lessons.actions(rows, self.horizon) - mean
        return {
            "world model: feature error": features,
            "world model: feature error if nothing moved": float(moved.square().mean()),
            "world model: action error": actions,
            "world model: action error of the mean": float(spread.square().mean()),
        }
