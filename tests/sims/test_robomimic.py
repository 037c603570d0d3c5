"""The real robosuite 1.5 in its own runtime, after `praxis-eval setup robomimic`."""

import json

import numpy as np
import pytest

from helpers import command
from praxis_eval import EvalConfig, Run, evaluate
from praxis_eval.drivers.conformance import check_driver
from praxis_vla.data.config import DataConfig
from praxis_vla.data.corpus import Corpus
from runtime import in_runtime
from toy_policies import Scripted

pytestmark = pytest.mark.sims

STOCK = """
import json, os, sys, numpy as np, robosuite
name, seed, cameras, size, arms = json.loads(sys.argv[1])
controller = robosuite.load_composite_controller_config(robot="Panda")
controller["body_parts"]["right"]["input_ref_frame"] = "world"
np.random.seed(seed)
env = robosuite.make(
    name, robots=["Panda"] * arms, controller_configs=controller, lite_physics=False, seed=seed,
    camera_names=cameras, camera_heights=size, camera_widths=size,
    **({"env_configuration": "opposed"} if arms == 2 else {}),
)
history = [env.reset()] + [env.step(action)[0] for action in np.load(sys.argv[2])]
keys = [f"robot{a}_{key}" for a in range(arms) for key in ("eef_pos", "eef_quat", "gripper_qpos")]
np.savez(
    sys.argv[3],
    states=np.float32([np.concatenate([seen[key] for key in keys]) for seen in history]),
    **{camera: [seen[camera + "_image"][::-1] for seen in history] for camera in cameras},
)
os._exit(0)
"""


def test_the_expert_lifts_while_liberos_robosuite_stays_installed(tmp_path):
    run = "praxis-eval", "run", "robomimic", "--tasks", "lift", "--episodes", 3
    command(*run, "--policy", "expert", "--out", tmp_path / "run")
    assert Run(tmp_path / "run").results["overall"]["success_rate"] == 1
    assert Run(tmp_path / "run").info["versions"]["robosuite"] == "1.5.2"
    code = "from importlib import metadata; print(metadata.version('robosuite'))"
    assert in_runtime("libero", "-c", code).strip() == "1.4.0"
    collect = "praxis-vla", "collect", "robomimic", "--tasks", "lift", "--episodes", 1
    command(*collect, "--out", tmp_path / "data")
    data = DataConfig(dataset=str(tmp_path / "data"))
    assert list(Corpus(data, data.dataset).contract.cameras) == ["agentview", "robot0_eye_in_hand"]


@pytest.mark.parametrize(
    ("task", "name", "arms"),
    [
        ("lift", "Lift", 1),
        ("can", "PickPlaceCan", 1),
        ("square", "NutAssemblySquare", 1),
        ("transport", "TwoArmTransport", 2),
        ("tool_hang", "ToolHang", 1),
    ],
)
def test_frames_and_states_equal_stock_and_close_narrows_the_fingers(tmp_path, task, name, arms):
    policy = Scripted(lambda *_: np.tile([1, 0, -0.3, 0, 0, 0.2, 1], (4, arms)))
    run = evaluate(
        "robomimic", policy, EvalConfig(out=tmp_path, tasks=[task], episodes=1, max_steps=5)
    )
    (record,), cameras = run.scored(), run.info["contract"]["cameras"]
    trace = run.trace(record["id"])
    np.save(tmp_path / "actions.npy", trace["actions"])
    start = json.dumps([name, record["seed"], list(cameras), next(iter(cameras.values()))[0], arms])
    in_runtime("robomimic", "-c", STOCK, start, tmp_path / "actions.npy", tmp_path / "stock.npz")
    stock = np.load(tmp_path / "stock.npz")
    np.testing.assert_array_equal(trace["states"], stock["states"])
    for _, seen in policy.seen:
        for camera in cameras:
            np.testing.assert_array_equal(
                seen[f"observation.images.{camera}"], stock[camera][seen["step"]]
            )
    moved = trace["states"][-1] - trace["states"][0]
    assert moved[7] < -0.005
    assert moved[0] > 5 * abs(moved[1])  # Along the world's x, however the robot stands.
    assert trace["objects.goal"].shape == trace["objects.target"].shape == (6, 3)


def test_it_conforms():
    check_driver("robomimic", "lift", steps=2)
