"""What a policy and a benchmark agree on: specs, the reset/act protocol and the wire format."""

from praxis_contracts.client import RemotePolicy
from praxis_contracts.errors import ContractError, PolicyError, PraxisError, ServerUnreachable
from praxis_contracts.policy import (
    EXECUTED_ACTIONS,
    IMAGES,
    STATE,
    STEP,
    TASK,
    Observation,
    Policy,
    episode_seed,
)
from praxis_contracts.server import PolicyServer, serve
from praxis_contracts.specs import ActionSpec, Contract, PolicySpec
from praxis_contracts.validation import check_actions, check_observation, check_policy

__all__ = [
    "EXECUTED_ACTIONS",
    "IMAGES",
    "STATE",
    "STEP",
    "TASK",
    "ActionSpec",
    "Contract",
    "ContractError",
    "Observation",
    "Policy",
    "PolicyError",
    "PolicyServer",
    "PolicySpec",
    "PraxisError",
    "RemotePolicy",
    "ServerUnreachable",
    "check_actions",
    "check_observation",
    "check_policy",
    "episode_seed",
    "serve",
]
