"""The real LIBERO, against the stock sequence. Without its assets these tests fail."""

import json

import numpy as np
import pytest

from helpers import command
from praxis_eval import EvalConfig, evaluate
from praxis_eval.benchmark import Benchmark
from praxis_eval.drivers.conformance import check_driver
from runtime import in_runtime
from toy_policies import Scripted

pytestmark = pytest.mark.sims

STOCK = """
import json, sys, numpy as np
from libero.libero import benchmark
from libero.libero.envs import OffScreenRenderEnv
from robosuite.utils.transform_utils import quat2axisangle
task, index, seed, size = json.loads(sys.argv[1])
suite, number = benchmark.get_benchmark_dict()[task.split("/")[0]](), int(task.split("/")[1])
file = suite.get_task_bddl_file_path(number)
env = OffScreenRenderEnv(bddl_file_name=file, camera_heights=size, camera_widths=size)
env.seed(seed)
env.reset()
env.set_init_state(suite.get_task_init_states(number)[index])
for _ in range(10):
    seen = env.step([0, 0, 0, 0, 0, 0, -1])[0]
history = [seen] + [env.step(action)[0] for action in np.load(sys.argv[2])]
np.savez(
    sys.argv[3],
    task=suite.get_task(number).language,
    image=[seen["agentview_image"][::-1, ::-1] for seen in history],
    image2=[seen["robot0_eye_in_hand_image"][::-1, ::-1] for seen in history],
    state=np.float32([
        [*s["robot0_eef_pos"], *quat2axisangle(s["robot0_eef_quat"]), *s["robot0_gripper_qpos"]]
        for s in history
    ]),
)
"""


def press_down(seen, name):
    """Into the table and the things on it, so that contacts matter."""
    return np.clip(
        np.random.default_rng(seen["step"]).normal([0.3, 0, -1, 0, 0, 0, 1], 0.4, (7, 7)), -1, 1
    )


@pytest.mark.parametrize(
    ("task", "protocol", "steps"),
    [
        ("libero_spatial/4", "standard", 43),
        ("libero_object/1", "standard", 22),
        ("libero_goal/7", "lerobot", 15),
        ("libero_10/3", "standard", 22),
        pytest.param("libero_90/46", "standard", 8, marks=pytest.mark.slow),
    ],
)
def test_every_frame_and_state_equals_stock_bit_for_bit(tmp_path, task, protocol, steps):
    options = {
        "tasks": [task],
        "episodes": 2,
        "workers": 1,
        "max_steps": steps,
        "protocol": protocol,
    }
    run = evaluate(
        "libero", policy := Scripted(press_down), EvalConfig(out=tmp_path / "run", **options)
    )
    assert run.complete
    for record in run.scored():
        trace, size = run.trace(record["id"]), run.info["contract"]["cameras"]["image"][0]
        np.save(actions := tmp_path / "actions.npy", trace["actions"])
        start = json.dumps([task, record["index"], record["seed"], size])
        environment = {"LIBERO_CONFIG_PATH": str(tmp_path)}
        code = STOCK + "import os; os._exit(0)"  # Its GL context complains when Python ends.
        in_runtime("libero", "-c", code, start, actions, tmp_path / "stock.npz", env=environment)
        stock = dict(np.load(tmp_path / "stock.npz"))
        np.testing.assert_array_equal(trace["states"], stock["state"])
        queries = [seen for name, seen in policy.seen if name == record["id"]]
        assert len(queries) == -(-steps // 7)
        for seen in queries:
            assert seen["task"] == stock["task"]
            for camera in ("image", "image2"):
                np.testing.assert_array_equal(
                    seen[f"observation.images.{camera}"], stock[camera][seen["step"]]
                )


def test_all_130_instructions_and_start_states_are_liberos(tmp_path):
    code = """
import numpy as np
from libero.libero import benchmark
from praxis_eval.drivers import libero
driver = libero.LiberoDriver(libero.LiberoSettings())
for task, name in driver.tasks().items():
    suite, number = benchmark.get_benchmark_dict()[name](), int(task.split("/")[1])
    assert driver.instruction(task) == suite.get_task(number).language, task
    starts = libero.read_starts(libero._package() / f"init_files/{libero._file(task)}.pruned_init")
    assert len(starts) == 50 and np.array_equal(starts, suite.get_task_init_states(number)), task
print("checked", len(driver.tasks()))
"""
    assert "checked 130" in in_runtime(
        "libero", "-c", code, env={"LIBERO_CONFIG_PATH": str(tmp_path)}
    )


def test_an_episode_alone_equals_it_after_others():
    check_driver("libero", "libero_goal/0")


def test_a_quaternion_keeps_its_sign():
    code = """
import numpy as np
from praxis_eval.drivers.libero import _assets, configure
configure(_assets())
from praxis_eval.drivers.libero_simulator import _STATE, LiberoSimulator
scene = object.__new__(LiberoSimulator)
for w in (0.01, -0.01):
    quaternion = np.array([np.sqrt(1 - w * w), 0, 0, w])
    scene._observation = dict(zip(_STATE, ([0] * 3, quaternion, [0] * 2)))
    print(scene.state()[3])
"""
    angles = [float(line) for line in in_runtime("libero", "-c", code).split()[-2:]]
    assert angles == pytest.approx([2 * np.arccos(0.01), 2 * np.arccos(-0.01)])


def test_close_narrows_the_fingers_objects_are_traced_and_it_replays(tmp_path):
    config = EvalConfig(out=tmp_path, tasks=["libero_spatial/0"], episodes=1, max_steps=12)
    run = evaluate("libero", Scripted(lambda *_: [[0, 0, 0, 0, 0, 0, 1]] * 12), config)
    (name,) = run.episodes
    trace = run.trace(name)
    opening = trace["states"][:, 6] - trace["states"][:, 7]
    assert opening[-1] < opening[0] / 2
    np.testing.assert_array_equal(
        trace["objects.target"], trace["objects.pose.akita_black_bowl_1"][:, :3]
    )
    np.testing.assert_array_equal(trace["objects.goal"], trace["objects.pose.plate_1"][:, :3])
    assert trace["objects.distractors"].shape == (13, 3, 3)
    assert "as recorded" in command("praxis-eval", "replay", tmp_path, name)


@pytest.mark.parametrize(
    ("task", "target", "goal", "distractors"),
    [
        ("libero_object/0", "alphabet_soup_1", "basket_1", 5),
        ("libero_goal/8", "akita_black_bowl_1", "plate_1", 2),
        ("libero_10/5", "black_book_1", "desk_caddy_1", 1),
        ("libero_90/9", "akita_black_bowl_1", "plate_1", 0),
    ],
)
def test_target_goal_and_distractors_are_those_of_the_instruction(
    tmp_path, task, target, goal, distractors
):
    run = evaluate(
        "libero", "random", EvalConfig(out=tmp_path, tasks=[task], episodes=1, max_steps=1)
    )
    trace = {
        name.removeprefix("objects."): rows[0] for name, rows in run.trace(*run.episodes).items()
    }
    np.testing.assert_array_equal(trace["target"], trace[f"pose.{target}"][:3])
    assert np.linalg.norm((trace["goal"] - trace[f"pose.{goal}"][:3])[:2]) < 0.08  # A region of it.
    others = trace.get("distractors", np.zeros((0, 3)))
    assert len(others) == distractors
    assert not any((others == trace[f"pose.{name}"][:3]).all(1).any() for name in (target, goal))


def test_limits_and_missing_assets(tmp_path):
    suites = [f"libero_{name}/0" for name in ("spatial", "object", "goal", "10", "90")]
    limits = [
        list(map(Benchmark("libero", p).driver.max_steps, suites)) for p in ("standard", "lerobot")
    ]
    assert limits == [[220, 280, 300, 520, 400], [280, 280, 300, 520, 400]]
    assert "libero: ready" in command("praxis-eval", "setup", "libero")
    run = "praxis-eval", "run", "libero", "--policy", "random", "--out", tmp_path / "run"
    assert "praxis-eval setup libero" in command(*run, code=2, env={"LIBERO_ASSETS": str(tmp_path)})
