"""RoboTwin's real code on real SAPIEN, after `praxis-eval setup robotwin --protocol draft`."""

import ast
import io
import json
import re
import shutil

import h5py
import numpy as np
import pytest
from PIL import Image
from ruamel.yaml import YAML

from helpers import REPOSITORY, assert_same_episodes, command, serving
from praxis_contracts import PolicySpec, PraxisError
from praxis_eval import EvalConfig, Run, evaluate
from praxis_eval.checkouts import home
from praxis_eval.drivers.conformance import check_driver
from praxis_eval.drivers.robotwin import CAMERAS, RoboTwinDriver
from praxis_eval.drivers.robotwin.tasks import SET_BY_THE_EXPERT, TASKS
from praxis_vla import run_study
from runtime import in_runtime
from toy_policies import Scripted

pytestmark = pytest.mark.sims

TASK = "stack_blocks_two"
RUN = "praxis-eval", "run", "robotwin", "--protocol", "draft", "--tasks", TASK, "--episodes", 1


def play(policy, out, **options):
    options = {"tasks": [TASK], "protocol": "draft", "episodes": 1} | options
    return evaluate("robotwin", policy, EvalConfig(out=out, **options))


def blind(reply):
    policy = Scripted(reply)
    policy.spec = PolicySpec(cameras=())
    return policy


@pytest.fixture(scope="module")
def expert(tmp_path_factory):
    command(*RUN, "--policy", "expert", "--out", out := tmp_path_factory.mktemp("expert"))
    return Run(out)


def test_a_solution_succeeds_and_doing_nothing_fails(expert, tmp_path):
    (record,) = expert.scored()
    trace = expert.trace(record["id"])
    assert (record["status"], record["seed"]) == ("success", 100_000)
    assert expert.tasks[TASK] == {
        "group": None,
        "max_steps": 800,
        "instruction": None,
        "seeds": [100_000],
    }
    np.testing.assert_allclose(trace["objects.goal"][0], [-0.156, 0.025, 0.765], atol=1e-3)
    stacked = trace["objects.target"][-1] - trace["objects.goal"][-1]
    np.testing.assert_allclose(stacked, [0, 0, 0.05], atol=0.025)
    still = play(
        blind(lambda seen, _: seen["observation.state"]), tmp_path, max_steps=record["steps"]
    )
    assert [(r["status"], r["instruction"]) for r in still.scored()] == [
        ("failure", record["instruction"])
    ]


def test_pictures_and_states_equal_those_of_its_own_loop(expert, tmp_path):
    actions = expert.trace(next(iter(expert.episodes)))["actions"][10:31:3]
    policy = Scripted(lambda seen, _: np.concatenate([actions, actions])[seen["step"] :][:6])
    run = play(policy, tmp_path / "run", max_steps=7)
    np.save(tmp_path / "actions.npy", actions)
    loop = REPOSITORY / "benchmarks/peers/robotwin_every_step.py"
    in_runtime("robotwin", loop, tmp_path / "actions.npy", 100_000, tmp_path / "stock.npz")
    stock, trace = np.load(tmp_path / "stock.npz"), run.trace(next(iter(run.episodes)))
    np.testing.assert_array_equal(trace["states"][:-1], stock["states"].astype(np.float32))
    np.testing.assert_array_equal(trace["objects.goal"][:-1], stock["block"])
    assert [seen["step"] for _, seen in policy.seen] == [0, 6]
    for _, seen in policy.seen:
        ours = [seen[f"observation.images.{camera}"] for camera in CAMERAS]
        np.testing.assert_array_equal(ours, stock["pictures"][seen["step"]])


def test_poses_as_actions_move_the_hand_there(tmp_path):
    def rise(seen, name):
        return seen["observation.state"] + np.eye(16)[2] * 0.05 - np.eye(16)[7]

    run = play(blind(rise), tmp_path, max_steps=1, settings={"actions": "ee"}, clip=True)
    before, after = run.trace(next(iter(run.episodes)))["states"]
    np.testing.assert_allclose(after[:3] - before[:3], [0, 0, 0.05], atol=0.01)
    assert after[7] == 0 < after[15]


def test_it_conforms():
    check_driver("robotwin", TASK, "draft", steps=1)


def test_a_cell_trained_on_imported_demonstrations_plays_over_zeromq(tmp_path):
    picture = np.zeros((240, 320, 3), np.uint8)
    picture[..., 2] = 255  # What OpenCV writes for a red picture that it is given as RGB.
    Image.fromarray(picture).save(jpeg := io.BytesIO(), "JPEG")
    for folder in ("data", "instructions"):
        (tmp_path / "demos" / folder).mkdir(parents=True)
    states = np.linspace(0, 0.5, 6 * 14).reshape(6, 14)
    with h5py.File(tmp_path / "demos/data/episode0.hdf5", "w") as file:
        file["joint_action/vector"] = states
        for camera in CAMERAS:
            file[f"observation/{camera}/rgb"] = np.array([jpeg.getvalue()] * 6, "S9999")
    convert = "praxis-vla", "import", "robotwin", tmp_path / "demos", "--out"
    assert "episode0.json" in command(*convert, tmp_path / "robotwin-demos", code=2)
    sentences = {"seen": ["stack them"], "unseen": ["pile them"]}
    (tmp_path / "demos/instructions/episode0.json").write_text(json.dumps(sentences))
    command(*convert, tmp_path / "robotwin-demos")

    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    data = LeRobotDataset("local/demos", tmp_path / "robotwin-demos", video_backend="pyav")
    assert (len(data), data[2]["task"]) == (5, "stack them")
    np.testing.assert_allclose([data[2]["observation.state"], data[2]["action"]], states[2:4], 1e-6)
    colour = data[2]["observation.images.left_camera"].mean((1, 2))
    np.testing.assert_allclose(colour, [1, 0, 0], atol=0.05)

    study = shutil.copy(REPOSITORY / "studies/robotwin-objectives.yaml", tmp_path)
    run_study(study, tmp_path / "study", smoke=True, evaluate=False)
    cell = tmp_path / "study/cells/fm-smolvlm/seed-0/checkpoint"
    with serving("praxis-vla", "serve", cell) as address:
        runs = [play(address, tmp_path / name, max_steps=4, execute=2) for name in "ab"]
    assert_same_episodes(*runs)
    assert runs[0].trace(next(iter(runs[0].episodes)))["chunks"].shape == (2, 32, 14)
    with pytest.raises(PraxisError, match="robotwin-qpos-open"):
        play(cell, tmp_path / "poses", settings={"actions": "ee"})


def test_the_table_of_tasks_agrees_with_its_source():
    root = RoboTwinDriver.checkout.root()
    limits = YAML(typ="safe").load(next(root.glob("**/_eval_step_limit.yml")))
    assert {name: task.steps for name, task in TASKS.items()}.items() <= limits.items()
    assert len(TASKS) == 50
    for name, task in TASKS.items():
        tree = ast.parse((root / "envs" / f"{name}.py").read_bytes())
        code = {f.name: ast.unparse(f) for f in ast.walk(tree) if isinstance(f, ast.FunctionDef)}
        loaded, played = (
            set(re.findall(r"self\.(\w+)(?:: [\w\[\]]+)? =", code[f]))
            for f in ("load_actors", "play_once")
        )
        assert {task.target, task.goal} - {None} <= loaded, name
        checked = set(re.findall(r"self\.(\w+)", code["check_success"]))
        assert checked & played - loaded <= set(SET_BY_THE_EXPERT), name


def test_what_is_missing_is_refused_and_never_scored(tmp_path, monkeypatch):
    root, real = RoboTwinDriver.checkout.root(), home()
    (own := tmp_path / "home").mkdir()
    for shared in ("runtimes", "vulkan"):
        (own / shared).symlink_to(real / shared)
    monkeypatch.setenv("PRAXIS_HOME", str(own))
    with pytest.raises(PraxisError, match="praxis-eval setup robotwin"):
        play("random", tmp_path / "none")
    ignored = shutil.ignore_patterns("link3.dae", "0[0-9][0-9]_*", "background_texture", ".git")
    RoboTwinDriver.checkout.provide(shutil.copytree(root, tmp_path / "RoboTwin", ignore=ignored))
    for options, refusal in (
        ({"tasks": ["stack_block_two"]}, "Did you mean 'stack_blocks_two'"),
        ({"protocol": "hard"}, "missing or partial. Run `praxis-eval setup robotwin`"),
        ({"tasks": ["lift_pot"]}, "lift_pot needs RoboTwin's objects"),
        ({}, "lacks the mesh .*link3.dae"),
    ):
        with pytest.raises(PraxisError, match=refusal):
            play("random", tmp_path / "refused", **options)
    assert not (own / "seeds").exists()
