"""Somebody else's world-action model: a policy whose `extras()` has a `future` (B, tokens, width).

Its actions are the coarse trajectory. It is asked about each observation afresh.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from praxis_contracts import (
    EXECUTED_ACTIONS,
    STEP,
    Contract,
    ContractError,
    Observation,
    PolicySpec,
    RemotePolicy,
)
from praxis_contracts.loading import identity_of
from praxis_contracts.plugins import Plugins
from praxis_contracts.policy import IMAGES, end_episodes
from praxis_contracts.progress import track
from praxis_contracts.validation import mismatches, query, spec_of
from praxis_vla.data.lessons import Lessons
from praxis_vla.heads import Advisor, Memory, Notes, Seen

_LOADERS = Plugins("world model", "praxis_eval.policies")
_SECONDS = 600.0
_GREETING_SECONDS = 10.0


def _connect(config: Any) -> Any:
    """This loads no weights: an adapter does so at its first query."""
    scheme = config.world_model.partition(":")[0]
    if scheme not in ("tcp", "ipc"):
        return _LOADERS.load(scheme)(config.world_model, None)
    policy = RemotePolicy(config.world_model, timeout=_GREETING_SECONDS, keys=config.keys)
    policy.timeout = _SECONDS
    return policy


def introduce(config: Any) -> tuple[str, PolicySpec]:
    policy = _connect(config)
    return identity_of(policy), spec_of(policy)


def check(config: Any, data: Contract) -> None:
    if data.action.convention == "unspecified":
        spec = PolicySpec(**introduce(config)[1].to_dict() | {"convention": None})
    else:
        spec = introduce(config)[1]
    if problems := mismatches(spec, data):
        raise ContractError(
            f"the world model {config.world_model} does not fit the data: {'; '.join(problems)}. "
            "Use one that was made for this robot, or `world_model: compact`."
        )


class ForeignWorldModel(Advisor):
    def __init__(
        self, config: Any, contract: Contract, horizon: int, features: tuple[int, ...], source: str
    ) -> None:
        super().__init__(config, contract, horizon, features, source)
        self._source, self._opened = source, False
        self.register_buffer("here", torch.zeros(0))

    @functools.cached_property
    def _policy(self) -> Any:
        policy = _connect(self.config)
        if identity_of(policy) != self._source:
            raise ContractError(
                f"{self.config.world_model} is {identity_of(policy)}, and this cell was trained "
                f"with {self._source}. Serve that one there."
            )
        return policy

    def _ask(self, observations: Sequence[Observation], names: list[str], scaling: Any) -> Notes:
        policy, action = self._policy, self.contract.action
        if isinstance(policy, RemotePolicy) and not self._opened:
            sizes = {c: observations[0][IMAGES + c].shape[:2] for c in self.contract.cameras}
            policy.open(Contract(sizes, self.contract.state_dim, action, self.contract.rate_hz))
            self._opened = True
        fresh = {STEP: 0, EXECUTED_ACTIONS: np.zeros((0, action.dim), np.float32)}
        policy.reset(names)
        chunks, extras = query(policy, [{**each, **fresh} for each in observations], action, names)
        end_episodes(policy, names)
        future = extras.get("future", np.zeros(0))
        if future.ndim != 3 or future.shape[2] != self.config.future_width:
            raise ContractError(
                f"the world model's extra `future` has the shape {future.shape}, and not "
                f"(batch, tokens, {self.config.future_width}). Set the head's `future_width`."
            )
        if not (np.isfinite(future).all() and np.isfinite(chunks).all()):
            raise ContractError(f"the world model {self.config.world_model} gave NaN or infinity.")
        device = self.get_buffer("here").device
        trajectory = scaling(torch.from_numpy(chunks).float().to(device))
        return {"future": torch.from_numpy(future).float().to(device), "trajectory": trajectory}

    def fit(self, lessons: Lessons) -> Iterator[Notes]:
        total = len(lessons.corpus.pictured)
        numbered = enumerate(track(lessons.observations(), "Asking the world model", total))
        for batch in itertools.batched(numbered, 8, strict=False):
            names = [f"frame/{number}" for number, _ in batch]
            yield self._ask(
                [seen for _, seen in batch], names, lambda x: lessons.scaling["actions"](x.cpu())
            )

    def advise(self, seen: Seen, memories: Sequence[Memory]) -> Notes:
        # Two clients may play one episode, and ids in a call must differ.
        names = [f"query/{seed}#client-{row}" for row, seed in enumerate(seen.seeds)]
        return self._ask(seen.observations, names, seen.scaling)
