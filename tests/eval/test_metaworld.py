"""The real MetaWorld, against its own stock environment."""

import json

import numpy as np
import pytest

from helpers import assert_same_episodes, command
from praxis_eval import EvalConfig, Run, evaluate
from praxis_eval.benchmark import Benchmark
from praxis_eval.drivers.conformance import check_driver
from runtime import in_runtime
from toy_policies import Scripted

# In a process of its own, as two MuJoCo scenes in one process mix up their pictures.
STOCK = """
import json, sys, metaworld, numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
seen = {}
for task, seed in json.loads(sys.argv[1]):
    env = ALL_V3_ENVIRONMENTS[task]("rgb_array", camera_name="corner2", width=96, height=96)
    env.set_task(metaworld.MT1(task, seed=0).train_tasks[0])
    env.model.cam_pos[2] = [0.75, 0.075, 0.7]
    env._freeze_rand_vec, env.seeded_rand_vec = False, True
    env.seed(seed)
    observation, _ = env.reset()
    for step in range(4):
        if step % 3 == 0:
            seen[f"{seed} {step} state"] = observation[:4].astype(np.float32)
            seen[f"{seed} {step} image"] = np.flip(env.render(), (0, 1))
        observation = env.step(np.float32([0.5, 1, -0.5, 1]))[0]
    env.close()
np.savez(sys.argv[2], **seen)
"""


def test_every_workers_frames_and_states_equal_the_stock_scene_rendered_alone(tmp_path):
    policy = Scripted(lambda *_: [[0.5, 1, -0.5, 1]] * 3)
    tasks = ("push-v3", "drawer-open-v3", "reach-v3")
    config = EvalConfig(
        out=tmp_path / "run",
        tasks=tasks,
        episodes=2,
        max_steps=4,
        workers=2,
        settings={"image_size": 96},
    )
    run = evaluate("metaworld", policy, config)
    starts = [(record["task"], record["seed"]) for record in run.scored()]
    in_runtime("metaworld", "-c", STOCK, json.dumps(starts), tmp_path / "stock.npz")
    stock = np.load(tmp_path / "stock.npz")
    assert len(policy.seen) == 12
    for name, seen in policy.seen:
        key = f"{run.episodes[name]['seed']} {seen['step']}"
        np.testing.assert_array_equal(seen["observation.state"], stock[f"{key} state"])
        np.testing.assert_array_equal(seen["observation.images.corner2"], stock[f"{key} image"])


def test_all_fifty_experts_play_the_same_episodes_with_one_worker_and_two(tmp_path):
    for workers in (1, 2):
        options = ["--episodes", 2, "--workers", workers, "--out", tmp_path / str(workers)]
        command("praxis-eval", "run", "metaworld", "--policy", "expert", *options)
    run = Run(tmp_path / "1")
    assert_same_episodes(run, Run(tmp_path / "2"))
    assert len({record["instruction"] for record in run.scored()}) == len(run.tasks) == 50
    assert run.results["overall"]["success_rate"] > 0.9
    assert sum(group["episodes"] for group in run.results["per_group"].values()) == 100


def test_the_seed_places_the_scene():
    check_driver("metaworld", "push-v3", "draft")


@pytest.mark.slow
def test_no_task_depends_on_the_episode_before():
    for task in Benchmark("metaworld").select([]):
        check_driver("metaworld", task, "draft")


def test_close_narrows_the_fingers_and_doing_nothing_fails(tmp_path):
    config = EvalConfig(out=tmp_path, tasks=("reach-v3",), episodes=1, protocol="draft")
    run = evaluate("metaworld", Scripted(lambda *_: [[0, 0, 0, 1]] * 500), config)
    (record,) = run.scored()
    opening = run.trace(record["id"])["states"][:, 3]
    assert opening[-1] < opening[0] / 2
    assert (record["status"], record["steps"]) == ("failure", 500)
    assert not run.info["protocol"]["comparable"]


def test_the_lerobot_protocol_has_lerobots_sentences_and_collection_its_own_seeds(tmp_path):
    options = {"tasks": ["drawer-open-v3"], "episodes": 1, "max_steps": 1, "protocol": "lerobot"}
    (record,) = evaluate("metaworld", "expert", EvalConfig(out=tmp_path, **options)).scored()
    benchmark = Benchmark("MetaWorld", "lerobot")
    assert record["instruction"] == benchmark.driver.instruction(record["task"]) == "Open a drawer"
    seeds = [benchmark.episode("reach-v3", 0, 0, collect=c).seed for c in (False, True)]
    assert seeds[0] < 2**30 <= seeds[1] < 2**31


def test_a_placed_first_picture_shows_the_real_scene_and_changes_nothing_else(tmp_path):
    runs, pictures = [], []
    for settings in ({}, {"first_picture": "placed"}):
        policy = Scripted(lambda *_: [[0, 0, 0, -1]])
        options = {"episodes": 1, "max_steps": 2, "protocol": "draft", "settings": settings}
        config = EvalConfig(out=tmp_path / str(len(runs)), tasks=["window-open-v3"], **options)
        runs.append(evaluate("metaworld", policy, config))
        pictures.append([seen["observation.images.corner2"] for _, seen in policy.seen])
    assert_same_episodes(*runs)
    np.testing.assert_array_equal(pictures[0][1], pictures[1][1])
    stock, placed = ((a != b)[:, 64:].any(-1).sum() for a, b in pictures)  # Right of the arm.
    assert placed == 0 and stock > 300
