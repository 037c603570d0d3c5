"""Checks at the boundary, so that nothing malformed reaches a policy or a simulator."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from praxis_contracts.errors import ContractError
from praxis_contracts.policy import IMAGES, STATE, TASK, Observation, Policy
from praxis_contracts.specs import ActionSpec, Contract, PolicySpec


def spec_of(policy: object) -> PolicySpec:
    spec = getattr(policy, "spec", None) or PolicySpec()
    if not isinstance(spec, PolicySpec):
        raise ContractError(
            f"a policy's `spec` must be a praxis_contracts.PolicySpec, not {type(spec).__name__}."
        )
    return spec


def mismatches(spec: PolicySpec, contract: Contract) -> list[str]:
    problems = [
        f"it needs the camera {camera!r}, and the benchmark has {list(contract.cameras)}"
        for camera in spec.cameras or ()
        if camera not in contract.cameras
    ]
    for what, needed, offered in (
        ("state size", spec.state_dim, contract.state_dim),
        ("action size", spec.action_dim, contract.action.dim),
        ("action convention", spec.convention, contract.action.convention),
        ("control rate in Hz", spec.rate_hz, contract.rate_hz),
    ):
        if None not in (needed, offered) and needed != offered:
            problems.append(f"its {what} is {needed!r}, and the benchmark's is {offered!r}")
    return problems


def check_policy(spec: PolicySpec, contract: Contract) -> None:
    """Refuse a policy whose requirements the benchmark does not meet, naming each one."""
    if problems := mismatches(spec, contract):
        raise ContractError(
            f"the policy does not fit this benchmark: {'; '.join(problems)}. "
            "Run it on the benchmark that it was made for, or wrap it in a policy that converts."
        )


def check_observation(
    observation: Observation, contract: Contract, cameras: Iterable[str] | None = None
) -> None:
    """Check the instruction, the state and `cameras` (by default, all of the contract's)."""
    if not isinstance(observation.get(TASK), str):
        raise ContractError(f"the observation's {TASK!r} must be the instruction, as a string.")
    state = _array(observation, STATE, np.float32, (contract.state_dim,))
    if not np.isfinite(state).all():
        raise ContractError(f"the observation's {STATE!r} is not finite: {state}.")
    for camera in contract.cameras if cameras is None else cameras:
        _array(observation, IMAGES + camera, np.uint8, (*contract.cameras[camera], 3))


def _array(observation: Observation, key: str, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    if key not in observation:
        raise ContractError(f"the observation lacks {key!r}; it has {list(observation)}.")
    value = observation[key]
    if not isinstance(value, np.ndarray) or value.dtype != dtype or value.shape != shape:
        found = f"{value.dtype} {value.shape}" if isinstance(value, np.ndarray) else type(value)
        raise ContractError(
            f"the observation's {key!r} must be a {np.dtype(dtype)} array of shape {shape}, "
            f"not {found}."
        )
    return value


def query(
    policy: Policy,
    observations: Sequence[Observation],
    spec: ActionSpec,
    episode_ids: Sequence[str],
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Call a policy, and return its chunks (B, H, A) and extras (B, ...) as arrays of our own."""
    size = len(observations)
    reply = policy.act(observations, action_spec=spec, episode_ids=episode_ids)
    actions = _numbers("the policy's reply", reply)
    chunks = actions[:, None] if actions.ndim == 2 else actions
    if chunks.ndim != 3 or chunks.shape[::2] != (size, spec.dim) or chunks.shape[1] == 0:
        raise ContractError(
            f"the policy returned actions of shape {actions.shape}. Return ({size}, {spec.dim}) or "
            f"({size}, H, {spec.dim}): a row per observation, and the dimensions "
            f"{', '.join(spec.names)}."
        )
    given = policy.extras() if hasattr(policy, "extras") else {}
    extras = {name: _numbers(f"the extra {name!r}", value) for name, value in given.items()}
    for name, value in extras.items():
        if value.shape[:1] != (size,):
            raise ContractError(f"the extra {name!r} needs {size} rows, not shape {value.shape}.")
    return chunks, extras


def _numbers(what: str, value: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ContractError(f"{what} must be an array of real numbers, not {value!r:.80}.")
    return array.copy()  # The policy may reuse its buffer.


def check_actions(chunk: np.ndarray, spec: ActionSpec, *, clip: bool = False) -> np.ndarray:
    """Return a chunk (H, A) in the spec's dtype and bounds, or name its first bad value."""
    if chunk.ndim != 2 or chunk.shape[1] != spec.dim:
        raise ContractError(f"a chunk must have shape (H, {spec.dim}), not {chunk.shape}.")
    discrete = np.dtype(spec.dtype).kind != "f"
    with np.errstate(over="ignore"):
        actions = chunk.astype(np.float64 if discrete else spec.dtype)
    bad = ~np.isfinite(actions)
    if discrete:
        bad |= actions != actions.round()
    if not clip:
        bad |= (actions < spec.minimum) | (actions > spec.maximum)
    if bad.any():
        step, dim = np.argwhere(bad)[0]
        value = actions[step, dim]
        if not np.isfinite(value):
            problem = "is not finite. Look for the fault in the policy"
        elif discrete and value != value.round():
            problem = "is not a whole number, and this action is discrete. Round it in the policy"
        else:
            problem = (
                f"is out of bounds [{spec.minimum[dim]:g}, {spec.maximum[dim]:g}]. Keep the "
                "policy's actions in bounds, or have them clipped and counted with --clip"
            )
        raise ContractError(
            f"action dimension {dim} ({spec.names[dim]}) at step {step} of the chunk: "
            f"{value} {problem}."
        )
    return actions.clip(spec.minimum, spec.maximum).astype(spec.dtype, copy=False)
