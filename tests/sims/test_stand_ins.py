"""Drivers whose scenes cannot be downloaded here, in their real runtimes on stand-in checkouts."""

import json
import shutil

import numpy as np
import pytest

from helpers import SUPPORT, command
from praxis_contracts import PraxisError
from praxis_eval import EvalConfig, evaluate, runtimes
from praxis_eval.benchmark import Benchmark
from praxis_eval.checkouts import home
from praxis_eval.drivers import libero, vulkan
from praxis_eval.drivers.conformance import check_driver
from praxis_eval.drivers.simpler import StickyGripper
from runtime import in_runtime
from toy_policies import Scripted

pytestmark = pytest.mark.sims


@pytest.fixture
def install(tmp_path, monkeypatch):
    """In a home of its own, so that no real run ever finds a stand-in."""
    vulkan.install_driver()
    (own := tmp_path / "home").mkdir()
    (home() / "runtimes").mkdir(parents=True, exist_ok=True)
    for shared in ("runtimes", "vulkan"):
        (own / shared).symlink_to(home() / shared)
    monkeypatch.setenv("PRAXIS_HOME", str(own))
    uv = runtimes._uv  # Compiling what is imported only once would take minutes.
    monkeypatch.setattr(
        runtimes, "_uv", lambda *given: uv(*(x for x in given if x != "--compile-bytecode"))
    )

    def install(name, folder=None):
        benchmark = Benchmark(name)
        with pytest.raises(PraxisError, match=f"praxis-eval setup {name}"):
            benchmark.driver.checkout.root()
        folder = folder or shutil.copytree(SUPPORT / "stand_ins" / name, tmp_path / name)
        benchmark.driver.checkout.provide(folder)
        runtimes.build_runtime(benchmark)
        return folder

    return install


def play(name, task, reply, out, **options):
    config = EvalConfig(out=out, tasks=[task], episodes=1, **options)
    run = evaluate(name, policy := Scripted(lambda *_: reply), config)
    (record,) = run.episodes.values()
    return record, record["error"] or run.trace(record["id"]), [seen for _, seen in policy.seen]


def test_robocasa_maps_both_flat_orders_by_name(install, tmp_path):
    root = install("robocasa")
    with pytest.raises(PraxisError, match=r"lacks its textures.*setup robocasa"):
        play("robocasa", "CloseFridge", None, tmp_path / "refused")
    for name in ("textures", "fixtures", "objects/objaverse", "objects/lightwheel"):
        (folder := root / "robocasa/models/assets" / name).mkdir(parents=True)
        (folder / "a.png").touch()
    check_driver("robocasa", "CloseFridge", steps=2)
    states = []
    for order, up, close in (("base-first", 7, 11), ("arm-first", 2, 6)):
        chunk = np.zeros((10, 12))
        chunk[:, [up, close]] = 1
        options = {"max_steps": 10, "settings": {"order": order}}
        states.append(
            play("robocasa", "CloseFridge", chunk, tmp_path / order, **options)[1]["states"]
        )
    np.testing.assert_array_equal(*states)
    assert states[0][-1, 14] < states[0][0, 14] / 2
    assert states[0][-1, 9] > states[0][0, 9] + 0.03
    (root / "robocasa/__init__.py").write_text('__version__ = "1.0"')
    with pytest.raises(PraxisError, match=r"step limits differ from those of 1\.0\.1"):
        play("robocasa", "CloseFridge", None, tmp_path / "older")


@pytest.mark.slow
def test_mshab_drives_the_real_fetch_robot(install, tmp_path, monkeypatch):
    install("mshab")
    monkeypatch.setenv("MS_ASSET_DIR", str(tmp_path))
    with pytest.raises(PraxisError, match=r"all\.json is missing.*setup mshab"):
        play("mshab", "set_table/pick", None, tmp_path / "refused")
    root = tmp_path / "data/scene_datasets/replica_cad_dataset/rearrange"
    for kind, name in (("task_plans", "all.json"), ("spawn_data", "spawn_data.pt")):
        (root / kind / "set_table/pick/val").mkdir(parents=True)
        (root / kind / "set_table/pick/val" / name).touch()
    check_driver("mshab", "set_table/pick", steps=2)
    chunk = np.zeros((10, 13))
    chunk[:, 7:10] = -1
    _, trace, seen = play("mshab", "set_table/pick", chunk, tmp_path / "run", max_steps=10)
    assert seen[0]["task"] == "pick up the cracker box"
    assert seen[0]["observation.images.fetch_head"].std() > 5
    first, last = trace["states"][[0, -1]]
    assert last[10:12].sum() < first[10:12].sum() / 2  # The fingers.
    np.testing.assert_allclose(last[[1, 3]], first[[1, 3]], atol=0.01)  # The head.


def test_simpler_is_scored_on_its_last_step_and_refuses_a_missing_mesh(install, tmp_path):
    install("simpler")
    check_driver("simpler", "widowx_stack_cube")
    up, down = [0, 0, 1, 0, 0, 0, 0], [0, 0, -1, 0, 0, 0, 1]
    for steps, status in ((1, "success"), (2, "failure")):
        out = tmp_path / status
        record, trace, _ = play("simpler", "widowx_stack_cube", [up, down], out, max_steps=steps)
        assert record["status"] == status
    assert trace["states"][:, 7].tolist() == [1, 0, 1]
    options = {"max_steps": 2, "protocol": "draft"}
    seen = play("simpler", "google_robot_open_drawer", up, tmp_path / "google", **options)[2]
    assert [each["task"] for each in seen] == ["go up under ibl", "come down"]
    record, error, _ = play("simpler", "widowx_carrot_on_plate", up, tmp_path / "carrot")
    assert record["status"] == "error"
    assert "lacks the mesh no table.glb" in error


def test_the_sticky_gripper_repeats_a_change_fifteen_times():
    gripper = StickyGripper()
    changes = [gripper(opening) for opening in [1, 0.75, 0, *[1] * 14, 1, 0.75]]
    assert changes == [0, 0.25, *[0.75] * 15, 0, 0.25]


def test_libero_plus_reports_by_category_and_seeds_its_noise(install, tmp_path):
    """The stand-in is the real LIBERO with LIBERO-Plus's file names and one of its noises."""
    package = tmp_path / "plus/libero/libero"
    code = "from praxis_eval.drivers import libero; print(libero._package())"
    shutil.copytree(
        in_runtime("libero", "-c", code).strip(), package, ignore=shutil.ignore_patterns("assets")
    )
    (package / "assets").symlink_to(libero._assets())
    with (package / "envs/env_wrapper.py").open("a") as wrapper:
        wrapper.write(PLUS)
    view = "turn_on_the_stove_view_0_0_100_0_0_initstate_0"
    listed = [
        {"name": view, "category": "Camera Viewpoints"},
        {"name": f"{view}_noise_32", "category": "Sensor Noise"},
        {"name": "turn_on_the_stove_light_3", "category": "Light Conditions"},
    ]
    (package / "benchmark/task_classification.json").write_text(json.dumps({"libero_goal": listed}))
    install("libero-plus", tmp_path / "plus")
    run = "praxis-eval", "run", "libero-plus", "--policy", "random", "--out", tmp_path / "refused"
    assert "libero_goal/2 needs more than" in command(*run, code=2)
    tasks = ["camera_viewpoints", "sensor_noise"]
    config = EvalConfig(out=tmp_path / "run", tasks=tasks, max_steps=1, settings={"image_size": 32})
    run = evaluate("libero-plus", policy := Scripted(lambda *_: np.zeros(7)), config)
    assert [run.results["per_group"][group]["episodes"] for group in tasks] == [1, 1]
    seen = {name.split("/")[3]: observation for name, observation in policy.seen}
    assert seen["0"]["task"] == seen["1"]["task"] == "turn on the stove"
    assert (
        seen["1"]["observation.images.image"].max()
        < 2
        < seen["0"]["observation.images.image"].max()
    )
    check_driver("libero-plus", "libero_goal/1", steps=1)
    upstream = Benchmark("libero-plus", "upstream").driver
    assert upstream.instruction("libero_goal/2") == "turn on the stove light 3"


PLUS = """
def fog(image, severity):
    return np.random.randint(severity, size=np.shape(image))

class ControlEnv(ControlEnv):
    def __init__(self, name, **options):
        self.noise = int(name.partition("_noise_")[2].removesuffix(".bddl") or 0)
        super().__init__(name.partition("_view_")[0] + ".bddl", **options)
"""
