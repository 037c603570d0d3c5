"""BehaviorVLA's encoder: three causal streams over an episode's queries, and a memory bank.

A time step is a query. It holds the observation, and the actions played since the query before.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from praxis_contracts import Contract, ContractError
from praxis_vla.data.lessons import Lessons
from praxis_vla.dino import Whitener
from praxis_vla.heads import Advisor, Memory, Notes, Seen
from praxis_vla.heads.mamba import Mamba, State
from praxis_vla.layers import mlp
from praxis_vla.optimizer import minimize

TEMPERATURE = 0.1
_EMA = 0.99
_WEIGHTS = (0.1, 0.2, 2.0, 1.0)  # Next action, next feature, across episodes, across time.
_SAMPLE = 512


class _Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.mambas = nn.ModuleList(Mamba(width) for _ in range(3))
        self.attentions = nn.ModuleList(
            # With one key a softmax is always 1. The added zero lets a stream look away.
            nn.MultiheadAttention(width, heads, batch_first=True, add_zero_attn=True)
            for _ in range(3)
        )

    def _attend(self, stream: int, own: Tensor, *others: Tensor) -> Tensor:
        """Within each time step."""
        tokens = F.layer_norm(torch.stack([own, *others], 2), own.shape[-1:]).flatten(0, 1)
        keys = tokens[:, 1:]
        return own + self.attentions[stream](tokens[:, :1], keys, keys)[0].view_as(own)

    def forward(
        self, streams: Sequence[Tensor], states: Sequence[State | None]
    ) -> tuple[list[Tensor], list[State]]:
        parts = zip(self.mambas, self.norms, streams, states, strict=True)
        changes, after = zip(
            *(mamba(norm(x), state) for mamba, norm, x, state in parts), strict=True
        )
        vision, action, behavior = map(torch.add, streams, changes)
        vision, action = self._attend(0, vision, action), self._attend(1, action, vision)
        return [vision, action, self._attend(2, behavior, vision, action)], list(after)


class BehaviorEncoder(Advisor):
    bank: Tensor
    """A prototype for each training episode."""
    labels: Tensor

    def __init__(
        self, config: Any, contract: Contract, horizon: int, features: tuple[int, ...], source: str
    ) -> None:
        super().__init__(config, contract, horizon, features, source)
        width, self.stride = config.width, config.pace(horizon)
        self.whiten = Whitener(features)
        self.see = nn.Sequential(nn.Linear(features[2], 32), nn.GELU(), nn.Flatten(-3))
        self.see.append(nn.Linear(32 * features[0] * features[1], width))
        self.feel = nn.Linear(contract.state_dim + 1, width)
        self.recall = nn.Linear(self.stride * contract.action.dim, width)
        self.behavior = nn.Parameter(torch.randn(width) * 0.1)
        self.blocks = nn.ModuleList(_Block(width, config.heads) for _ in range(config.layers))
        self.register_buffer("bank", torch.zeros(0, width))
        self.register_buffer("labels", torch.zeros(0).long())
        self.register_load_state_dict_pre_hook(_size_bank)

    def forward(
        self, features: Tensor, state: Tensor, before: Tensor, states: list[Any] | None = None
    ) -> tuple[Tensor, list[Any]]:
        """Phases (B, T, W), from features (B, T, …) and the actions before them (B, T, n, D)."""
        vision = self.see(self.whiten(features)) + self.feel(F.pad(state, (0, 1)))
        streams = [vision, self.recall(before.flatten(2)), self.behavior.expand_as(vision)]
        after = []
        for number, block in enumerate(self.blocks):
            streams, own = block(streams, states[number] if states else [None] * 3)
            after.append(own)
        return F.layer_norm(streams[2], vision.shape[-1:]), after

    def _walks(self, lessons: Lessons, starts: np.ndarray) -> tuple[np.ndarray, Tensor]:
        """The rows (B, T) of the queries from each start, and which lie within the episode."""
        ends = lessons.later(starts, len(lessons.corpus.actions))
        rows = starts[:, None] + self.stride * np.arange((ends - starts).max() // self.stride + 1)
        real = rows <= ends[:, None]
        return np.where(real, rows, starts[:, None]), torch.from_numpy(real).to(lessons.device)

    def _scan(self, lessons: Lessons, rows: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        features, actions = lessons.features(rows), lessons.actions(rows, self.stride)
        before = F.pad(actions, (0, 0, 0, 0, 1, -1))
        return self(features, lessons.states(rows), before)[0], features, actions

    def _train(self, lessons: Lessons) -> None:
        corpus, training, width = lessons.corpus, lessons.rows(), self.config.width
        # Walks start anywhere in an episode's first half, so that a phase is never a step count.
        first, end = (corpus.bounds[corpus.episode_of[training] + i] for i in (0, 1))
        starts = training[2 * training <= first + end]
        slow = copy.deepcopy(self.see).requires_grad_(False)
        size = self.stride * self.contract.action.dim
        guess = mlp(width, width, size + 2 * width).to(lessons.device)

        def loss() -> Tensor:
            rows, real = self._walks(lessons, lessons.draw(starts, self.config.batch_size))
            phases, features, actions = self._scan(lessons, rows)
            with torch.no_grad():
                for old, new in zip(slow.parameters(), self.see.parameters(), strict=True):
                    old.lerp_(new, 1 - _EMA)
                sights = F.layer_norm(slow(self.whiten(features)), (width,))
            action, sight, moment = guess(phases).split([size, width, width], dim=-1)
            tasks = torch.from_numpy(corpus.tasks[rows[:, 0]]).to(real.device)
            prototypes = _mean(phases, real)
            others = ~torch.eye(len(rows), dtype=torch.bool, device=real.device)
            now = torch.eye(real.shape[1], dtype=torch.bool, device=real.device)
            terms = (
                (action - actions.flatten(2)).square().mean(-1)[real],
                (sight[:, :-1] - sights[:, 1:]).square().mean(-1)[real[:, 1:]],
                contrast(prototypes, prototypes, tasks[:, None] == tasks, others),
                contrast(moment, sights, now, real[:, None])[real],
            )
            means = [term.sum() / max(len(term), 1) for term in terms]
            return torch.stack(means) @ phases.new_tensor(_WEIGHTS)

        minimize(nn.ModuleList([self, guess]), loss, self.config, "the behavior encoder")

    def fit(self, lessons: Lessons) -> Iterator[Notes]:
        corpus = lessons.corpus
        self.whiten.fit(lessons.features(lessons.draw(lessons.rows(), _SAMPLE)))
        self._train(lessons)
        bank: list[Tensor] = []
        labels = []
        owners = corpus.episode_of[corpus.pictured]
        for rows in np.split(corpus.pictured, np.flatnonzero(np.diff(owners)) + 1):
            walks, real = self._walks(lessons, rows[rows < rows[0] + self.stride])
            with torch.no_grad():
                phases = self._scan(lessons, walks)[0]
            stored = not corpus.held_out[corpus.episode_of[rows[0]]]
            own = torch.full((len(rows),), len(bank) if stored else -1)
            yield {"phase": phases.transpose(0, 1)[real.T], "own": own}
            if stored:
                bank.append(_mean(phases, real)[0])
                labels.append(int(corpus.tasks[rows[0]]))
        self.bank, self.labels = torch.stack(bank), torch.tensor(labels, device=lessons.device)

    def advise(self, seen: Seen, memories: Sequence[Memory]) -> Notes:
        assert seen.features is not None
        phases = []
        for row, (memory, executed) in enumerate(zip(memories, seen.executed, strict=True)):
            if "history" not in memory:
                executed = executed.new_zeros(self.stride, self.contract.action.dim)
            elif len(executed) != self.stride:
                raise ContractError(
                    f"this cell must be asked every {self.stride} steps, with those steps as "
                    f"`executed_actions`, and not after {len(executed)}."
                )
            given = (x[None, None] for x in (seen.features[row], seen.state[row], executed))
            phase, memory["history"] = self(*given, memory.get("history"))
            phases.append(phase[0, 0])
        return {"phase": torch.stack(phases)}


def contrast(queries: Tensor, keys: Tensor, right: Tensor, allowed: Tensor) -> Tensor:
    """For each query, the mean InfoNCE of its `right` keys among the `allowed`."""
    scores = F.normalize(queries.float(), dim=-1) @ F.normalize(keys.float(), dim=-1).mT
    chances = (scores.float() / TEMPERATURE).masked_fill(~allowed, -1e4).log_softmax(-1)
    return -(chances * (right & allowed)).sum(-1) / (right & allowed).sum(-1).clamp(min=1)


def _mean(phases: Tensor, real: Tensor) -> Tensor:
    return (phases * real[..., None]).sum(1) / real.sum(1, keepdim=True)


def _size_bank(module: nn.Module, state: dict[str, Tensor], prefix: str, *unused: Any) -> None:
    """The bank is as long as the data that it was made from."""
    for name in ("bank", "labels"):
        if prefix + name in state:
            setattr(module, name, module.get_buffer(name).new_empty(state[prefix + name].shape))
