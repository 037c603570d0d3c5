import time

import gymnasium
import numpy as np
import pytest

from helpers import assert_same_episodes, served
from praxis_contracts import ContractError, PolicySpec, PraxisError
from toy_data import FOUR_COLOURS
from toy_policies import Homing, Scripted


def still(horizon=None):
    return lambda seen, name: np.zeros((horizon, 2) if horizon else 2)


def test_episodes_equal_a_plain_gymnasium_loop(play):
    run = play(Homing(), episodes=8, execute=3, max_steps=8)
    assert {record["status"] for record in run.scored()} == {"success", "failure"}
    for record in run.scored():
        env, policy, ids = gymnasium.make("toy_envs:Point-v0"), Homing(), [record["id"]]
        state, _ = env.reset(seed=record["seed"])
        policy.reset(ids)
        states, solved = [state], False
        while not solved and len(states) <= 8:
            if len(states) % 3 == 1:
                seen = [{"observation.state": state}]
                chunk = list(policy.act(seen, action_spec=None, episode_ids=ids)[0])
            state, _, _, _, info = env.step(chunk.pop(0).astype(np.float32))
            states.append(state)
            solved = info["is_success"]
        np.testing.assert_array_equal(run.trace(record["id"])["states"], states)
        assert (record["status"] == "success", record["steps"]) == (solved, len(states) - 1)


def test_workers_batches_and_the_number_of_episodes_change_no_episode(play):
    one = play(Homing(), workers=1, episodes=9)
    policy = Homing()
    assert_same_episodes(one, play(policy, workers=3, episodes=9, batch_size=2))
    assert max(policy.batches) <= 2
    assert not policy.episodes
    assert set(play("random", episodes=3).episodes) < set(one.episodes)
    assert not set(play("random", seed=1).episodes) & set(one.episodes)


def test_a_policy_sees_what_was_played_and_nothing_else(play):
    policy = Scripted(lambda seen, name: np.full((8, 2), 0.001) * np.arange(8)[:, None])
    run = play(policy, "Seen-v0", episodes=1, execute=6, max_steps=14)
    seen = [observation for _, observation in policy.seen]
    assert (
        [o["step"] for o in seen]
        == [o["observation.images.counter"].max() for o in seen]
        == [0, 6, 12]
    )
    assert [o["executed_actions"].shape for o in seen] == [(0, 2), (6, 2), (6, 2)]
    images = {"observation.images.front", "observation.images.counter"}
    assert set(seen[0]) == {"task", "observation.state", "step", "executed_actions", *images}
    seen[0]["observation.state"][0] = 1  # torch.from_numpy warns about read-only arrays.
    trace = run.trace(run.scored()[0]["id"])
    assert trace["query_steps"].tolist() == [0, 6, 12]
    assert trace["chunks"].shape == (3, 8, 2)
    np.testing.assert_array_equal(trace["actions"][6:12], seen[2]["executed_actions"])


def test_a_single_action_is_asked_for_at_every_step(play):
    play(policy := Scripted(still()), episodes=1, max_steps=3)
    assert [seen["step"] for _, seen in policy.seen] == [0, 1, 2]


def test_only_the_policys_cameras_arrive_and_they_are_the_same_remotely(play):
    policy = Scripted(still(20), PolicySpec(cameras=["front"]))
    play(policy, "Seen-v0", episodes=1)
    with served(policy) as server:
        play(server.address, "Seen-v0", episodes=1)
    assert len(policy.seen) == 2
    for _, seen in policy.seen:
        assert "observation.images.counter" not in seen
        np.testing.assert_array_equal(seen["observation.images.front"], FOUR_COLOURS)


@pytest.mark.parametrize(
    ("spec", "options", "problem"),
    [
        (PolicySpec(cameras=["wrist"]), {}, "camera 'wrist'"),
        (PolicySpec(convention="joints"), {}, "convention"),
        (PolicySpec(execute=2), {"execute": 3}, "requires execute 2"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused_before_any_step(play, spec, options, problem):
    with pytest.raises(ContractError, match=problem):
        play(policy := Scripted(still(4), spec), "Seen-v0", **options)
    assert not policy.seen


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ([0, 1.5], "dimension 1 (a1) at step 0 of the chunk: 1.5 is out of bounds"),
        ([np.nan, 0], "dimension 0 (a0) at step 0 of the chunk: nan is not finite"),
        ([0, 0, 0], "actions of shape (1, 3)"),
        ([[0, 0]] * 2, "execute is 3, but the policy's chunk has 2"),
    ],
)
def test_a_bad_action_never_reaches_the_simulator(play, reply, problem):
    run = play(Scripted(lambda *_: reply), episodes=1, execute=3)
    (record,) = run.episodes.values()
    assert record["status"] == "error"
    assert record["id"] in record["error"]
    assert problem in record["error"]
    assert record["retried_after"] is None  # The simulator exits on a bad action.


def test_clipping_is_recorded_and_counted(play):
    run = play(Scripted(lambda *_: [[5, 0.5]] * 4), episodes=1, clip=True, max_steps=2)
    (record,) = run.scored()
    assert record["clipped"] == record["steps"]
    assert run.info["protocol"]["overrides"] == {"clip": True, "max_steps": 2}
    assert run.trace(record["id"])["actions"][0].tolist() == [1, 0.5]


def test_one_episodes_failure_in_a_batch_spares_the_others(play):
    expected = play(Homing())
    culprit = expected.scored()[1]["id"]

    class Fragile(Homing):
        def act(self, observations, *, action_spec, episode_ids):
            time.sleep(0.1)  # So that the other workers are ready together.
            chunks = super().act(observations, action_spec=action_spec, episode_ids=episode_ids)
            if culprit in episode_ids:
                raise KeyError("oops")
            return chunks

    run = play(Fragile(), workers=4)
    assert "KeyError: 'oops'" in run.episodes[culprit]["error"]
    assert len(run.scored()) == 3
    for record in run.scored():
        np.testing.assert_array_equal(*(r.trace(record["id"])["actions"] for r in (run, expected)))


def test_a_hanging_policy_is_an_error(play):
    run = play(Scripted(lambda *_: time.sleep(600)), episodes=1, timeout=0.5)
    assert "timed out after 0.5 s" in next(iter(run.episodes.values()))["error"]


def test_a_slow_policy_does_not_count_against_a_simulator(play):
    run = play(
        Scripted(lambda *_: time.sleep(0.4) or np.zeros((10, 2))),
        "slow-v0",
        timeout=2,
        batch_size=1,
    )
    assert run.complete
    assert not any(record["retried_after"] for record in run.scored())


def test_discrete_spaces_and_an_environments_own_instruction(play):
    run = play(policy := Scripted(lambda *_: [3]), "Switch-v0", episodes=1)
    assert run.results["overall"]["success_rate"] == 1
    assert policy.seen[0][1]["task"] == "<b>press</b> three"
    assert policy.seen[0][1]["observation.state"].tolist() == [0, 0, 1]
    assert play("random", "Switch-v0").complete


def test_an_environment_without_a_verdict_is_not_scored(play):
    assert play("random", "silent-v0", episodes=1).results["overall"]["success_rate"] is None
    told = play("random", "silent-v0", episodes=1, settings={"silence": "failure"})
    assert told.results["overall"]["success_rate"] == 0


def test_an_unknown_environment_or_a_missing_expert_is_refused(play):
    with pytest.raises(PraxisError, match="Did you mean: `Point`"):
        play("random", "Pint-v0")
    with pytest.raises(PraxisError, match="no expert"):
        play("expert")
