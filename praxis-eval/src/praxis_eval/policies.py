"""From a POLICY argument to a policy."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from praxis_contracts import (
    ActionSpec,
    Observation,
    Policy,
    PolicySpec,
    PraxisError,
    RemotePolicy,
    episode_seed,
)
from praxis_contracts.loading import identity_of, import_policy, require_policy
from praxis_contracts.plugins import Plugins
from praxis_eval.adapters.openpi import OpenPiPolicy
from praxis_eval.config import EvalConfig

LOADERS = Plugins("policy loader", "praxis_eval.policies")
"""`load(reference, config)`. The loader `x` takes `x:…`, and folders that hold an `x.json`."""

EXPERT = "expert"
CONNECTED = (RemotePolicy, OpenPiPolicy)


class RandomPolicy:
    """Uniform within the bounds, and standard normal where there are none."""

    identity = "random"
    spec = PolicySpec(cameras=())

    def __init__(self) -> None:
        self._generators: dict[str, np.random.Generator] = {}

    def reset(self, episode_ids: Sequence[str]) -> None:
        for name in episode_ids:
            self._generators[name] = np.random.default_rng(episode_seed(name))

    def act(
        self,
        observations: Sequence[Observation],
        *,
        action_spec: ActionSpec,
        episode_ids: Sequence[str],
    ) -> np.ndarray:
        return np.stack([_sample(self._generators[name], action_spec) for name in episode_ids])

    def end(self, episode_ids: Sequence[str]) -> None:
        for name in episode_ids:
            self._generators.pop(name, None)


def _sample(generator: np.random.Generator, spec: ActionSpec) -> np.ndarray:
    low, high = spec.minimum, spec.maximum
    if low.dtype.kind != "f":
        return generator.integers(low, high, endpoint=True)
    bounded = np.isfinite(low) & np.isfinite(high)
    uniform = generator.uniform(np.where(bounded, low, 0), np.where(bounded, high, 1))
    return np.where(bounded, uniform, generator.standard_normal(spec.dim)).clip(low, high)


def load_remote(reference: str, config: EvalConfig) -> Policy:
    return RemotePolicy(reference, timeout=config.timeout, keys=config.keys)


@contextlib.contextmanager
def open_policy(
    source: Policy | str | Path, config: EvalConfig
) -> Iterator[tuple[Policy | None, str]]:
    """The policy and its identity. The expert is None here: it runs beside the simulator."""
    if not isinstance(source, str | Path):
        yield require_policy(source, f"{source!r:.80}"), identity_of(source)
        return
    policy, identity = _load(str(source), config)
    try:
        yield policy, identity
    finally:
        if isinstance(policy, CONNECTED):
            policy.close()


def _load(reference: str, config: EvalConfig) -> tuple[Policy | None, str]:
    if reference.casefold() == EXPERT:
        return None, EXPERT
    if reference.casefold() == RandomPolicy.identity:
        return RandomPolicy(), RandomPolicy.identity
    for name in LOADERS.names():
        if reference.startswith(f"{name}:") or Path(reference, f"{name}.json").is_file():
            policy = require_policy(LOADERS.load(name)(reference, config), reference)
            return policy, identity_of(policy)
    if reference.rpartition(":")[2].isidentifier() and ":" in reference:
        return import_policy(reference)
    raise PraxisError(
        f"{reference!r} is not a policy. Use expert, random, module:name, file.py:name, "
        "tcp://HOST:PORT, ipc://PATH, lerobot:PATH, openpi:ws://HOST:PORT, or, with praxis-vla "
        "installed, a checkpoint's folder or hf://OWNER/NAME."
    )
