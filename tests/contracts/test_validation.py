import numpy as np
import pytest

from praxis_contracts import (
    ActionSpec,
    Contract,
    ContractError,
    PolicySpec,
    check_actions,
    check_observation,
    check_policy,
    episode_seed,
)
from praxis_contracts.policy import client_episode_id

ACTION = ActionSpec([2], "float32", -1, 1, "push", ["x", "grip"])
CONTRACT = Contract({"front": (4, 6)}, 3, ACTION, 20)
GOOD = {
    "task": "go",
    "observation.state": np.zeros(3, np.float32),
    "observation.images.front": np.zeros((4, 6, 3), np.uint8),
}


@pytest.mark.parametrize(
    ("value", "problem"), [(1.5, "out of bounds"), (np.nan, "not finite"), (1e300, "not finite")]
)
def test_a_bad_action_is_named(value, problem):
    with pytest.raises(ContractError, match=rf"dimension 1 \(grip\) at step 1 .*{problem}"):
        check_actions(np.array([[0, 0], [0, value]]), ACTION)


def test_clipping_mends_bounds_and_nothing_else():
    assert check_actions(np.array([[3.0, -0.5]]), ACTION, clip=True).tolist() == [[1, -0.5]]
    with pytest.raises(ContractError, match="not finite"):
        check_actions(np.array([[np.inf, 0]]), ACTION, clip=True)


def test_a_discrete_action_is_never_truncated():
    with pytest.raises(ContractError, match="whole number"):
        check_actions(np.array([[0.9]]), ActionSpec([1], "int64", 0, 2))


@pytest.mark.parametrize(
    "change",
    [
        {"task": None},
        {"observation.state": np.zeros(3)},
        {"observation.state": np.full(3, np.nan, np.float32)},
        {"observation.images.front": np.zeros((3, 4, 6), np.uint8)},
        {"observation.images.front": np.zeros((4, 6, 3), np.float32)},
    ],
)
def test_a_bad_observation_is_named(change):
    check_observation(GOOD, CONTRACT)
    with pytest.raises(ContractError, match=next(iter(change))):
        check_observation(GOOD | change, CONTRACT)


def test_every_mismatch_of_a_policy_is_named():
    check_policy(PolicySpec(["front"], 3, 2, "push", 20), CONTRACT)
    with pytest.raises(ContractError, match=r"wrist.*state size.*convention.*rate"):
        check_policy(PolicySpec(["wrist"], 4, 2, "pull", 10), CONTRACT)


def test_contracts_survive_as_plain_data():
    unbounded = Contract({}, 0, ActionSpec([3]))
    for contract in (CONTRACT, unbounded):
        assert Contract.from_dict(contract.to_dict()) == contract


def test_an_episodes_seed_ignores_the_client():
    assert episode_seed(client_episode_id("a/1", 7)) == episode_seed("a/1") != episode_seed("a/2")
