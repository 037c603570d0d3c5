"""The reset/act protocol."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from praxis_contracts.specs import ActionSpec

TASK = "task"
STATE = "observation.state"
IMAGES = "observation.images."
STEP = "step"
EXECUTED_ACTIONS = "executed_actions"

Observation = Mapping[str, Any]
"""`task` (str), `observation.state` (float32 vector), `observation.images.<camera>` (uint8 RGB,
height × width × 3), `step` (int) and `executed_actions` (steps since the last query × A)."""


@runtime_checkable
class Policy(Protocol):
    """Any object with these two methods. It may also have:

    - `spec`: a `PolicySpec`, checked against the benchmark before the first step;
    - `identity`: a string that changes whenever its behavior does, which lets runs resume;
    - `prepare()`: slow loading, called after that check and under no deadline;
    - `end(episode_ids)`: called when episodes are over, so that it can free their state;
    - `extras()`: called after each `act`; arrays with a row per episode (timings, activations),
      which go to the traces.
    """

    def reset(self, episode_ids: Sequence[str]) -> None:
        """Start these episodes afresh, and leave all others as they are."""

    def act(
        self,
        observations: Sequence[Observation],
        *,
        action_spec: ActionSpec,
        episode_ids: Sequence[str],
    ) -> np.ndarray:
        """One action (B, A) or one chunk (B, H, A) for each observation."""


_CLIENT_SUFFIX = re.compile(r"(#client-\d+)+\Z")


def client_episode_id(episode_id: str, client: int) -> str:
    """The id under which a server keeps one client's episode apart from another's."""
    return f"{episode_id}#client-{client}"


def episode_seed(episode_id: str) -> int:
    """A 31-bit seed for a policy's noise, the same locally and behind any server."""
    digest = hashlib.sha256(_CLIENT_SUFFIX.sub("", episode_id).encode()).digest()
    return int.from_bytes(digest[:4], "big") >> 1


def end_episodes(policy: Policy, episode_ids: Sequence[str]) -> None:
    if episode_ids and hasattr(policy, "end"):
        policy.end(episode_ids)


def prepare(policy: object) -> None:
    if hasattr(policy, "prepare"):
        policy.prepare()
