"""The engine's side of one attempt at an episode, and what comes of it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from praxis_contracts import ActionSpec, ContractError, Observation, check_actions
from praxis_eval.episodes import Episode


@dataclass(frozen=True)
class Playback:
    """How chunks are played. The fields are those of `EvalConfig`."""

    execute: int | None = None
    max_steps: int | None = None
    batch_size: int | None = None
    clip: bool = False
    film_every: int = 0
    """Keep all cameras' pictures at every so many steps, and at the end."""
    screen: bool = False
    """Play nothing: success is that the simulator accepts the seed."""


@dataclass
class Outcome:
    episode: Episode
    status: str
    steps: int
    error: str | None = None
    instruction: str | None = None
    execute: int | None = None
    """The most steps that were taken from one chunk."""
    clipped: int = 0
    retried_after: str | None = None
    trace: dict[str, np.ndarray] = field(default_factory=dict)
    frames: list[dict[str, np.ndarray]] = field(default_factory=list)


@dataclass(eq=False)
class Rollout:
    episode: Episode
    retried_after: str | None = None
    alone: bool = False
    """An earlier attempt was in a batch that failed, so this one is batched with no other."""
    observation: Observation | None = None
    """Set while it waits for the policy."""
    step: int = 0
    frames: list[dict[str, np.ndarray]] = field(default_factory=list)
    _queries: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    _clipped: list[int] = field(default_factory=list)
    _execute: int | None = None

    def accept(
        self, chunk: np.ndarray, extras: dict[str, Any], spec: ActionSpec, playback: Playback
    ) -> np.ndarray:
        """Record a reply, and return the checked actions to play."""
        if 1 < len(chunk) < (playback.execute or 0):
            raise ContractError(
                f"execute is {playback.execute}, but the policy's chunk has {len(chunk)} steps. "
                f"Use --execute {len(chunk)} or less."
            )
        wanted = chunk[: playback.execute]
        actions = check_actions(wanted, spec, clip=playback.clip)
        self._clipped += (actions != wanted.astype(spec.dtype)).sum(axis=1).tolist()
        self._execute = max(self._execute or 0, len(actions))
        for name, value in {"query_steps": self.step, "chunks": chunk, **extras}.items():
            self._queries[name].append(np.array(value))
        return actions

    def finish(self, success: bool, instruction: str, trace: dict[str, np.ndarray]) -> Outcome:
        steps = len(trace["actions"])
        return Outcome(
            self.episode,
            "success" if success else "failure",
            steps,
            instruction=instruction,
            execute=self._execute,
            clipped=sum(self._clipped[:steps]),
            retried_after=self.retried_after,
            trace=trace | {name: _stack(rows) for name, rows in self._queries.items()},
            frames=self.frames,
        )

    def fail(self, cause: str) -> Outcome:
        error = f"episode {self.episode.id}: {cause}"
        return Outcome(self.episode, "error", self.step, error, retried_after=self.retried_after)


def _stack(rows: list[np.ndarray]) -> np.ndarray:
    """Rows of unequal shape, such as chunks of several lengths, are padded with NaN."""
    if len({row.shape for row in rows}) == 1:
        return np.stack(rows)
    rank = max(row.ndim for row in rows)
    rows = [np.array(row, ndmin=rank) for row in rows]
    stacked = np.full((len(rows), *np.max([row.shape for row in rows], axis=0)), np.nan)
    for target, row in zip(stacked, rows, strict=True):
        target[tuple(map(slice, row.shape))] = row
    return stacked
