"""For harnesses other than ours, which ask for one action at every step."""

import uuid
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from praxis_contracts.errors import ContractError
from praxis_contracts.policy import EXECUTED_ACTIONS, STEP, Observation, Policy, end_episodes
from praxis_contracts.specs import ActionSpec
from praxis_contracts.validation import check_actions, query, spec_of


class Stepper:
    """Plays a policy's chunks for some episodes that advance together."""

    def __init__(
        self, policy: Policy, spec: ActionSpec, names: Sequence[str], execute: int | None = None
    ) -> None:
        required = spec_of(policy).execute
        if required and execute not in (None, required):
            raise ContractError(
                f"this policy must play {required} steps of a chunk, not {execute}."
            )
        self._policy, self._spec, self._execute = policy, spec, execute or required
        # Two steppers may play one episode, and the suffix leaves its seed as it is.
        self._ids = [f"{name}#client-{uuid.uuid4().int}" for name in names]
        self._steps = 0
        self._played = np.zeros((len(names), 0, spec.dim), spec.dtype)
        self.queue: deque[np.ndarray] = deque()
        policy.reset(self._ids)

    def chunks(self, observations: Sequence[Observation]) -> np.ndarray:
        """(B, steps, A), all of which are taken to be played before the next call."""
        given = [
            {**observation, STEP: self._steps, EXECUTED_ACTIONS: played}
            for observation, played in zip(observations, self._played, strict=True)
        ]
        chunks = query(self._policy, given, self._spec, self._ids)[0][:, : self._execute]
        self._played = np.stack([check_actions(chunk, self._spec) for chunk in chunks])
        self._steps += chunks.shape[1]
        return self._played

    def step(self, observe: Callable[[], Sequence[Observation]]) -> np.ndarray:
        """(B, A). It observes only when a chunk has run out."""
        if not self.queue:
            self.queue.extend(self.chunks(observe()).swapaxes(0, 1))
        return self.queue.popleft()

    def close(self) -> None:
        end_episodes(self._policy, self._ids)
