"""Wherever a study runs, and whatever is lost on the way, it gives the local run's results."""

import json
import subprocess

import psutil
import pytest
import torch
from safetensors.torch import load_file

import clusters
import toy_data
from cells import write_study
from helpers import assert_same_episodes, command, gone, start, wait_until
from praxis_eval import EvalConfig, Run, evaluate
from praxis_vla import run_study

pytestmark = pytest.mark.sims

STUDY = {
    "train": {"steps": 150, "save_every": 20},
    "eval": {"episodes": 6, "max_steps": 20},
    "vary": {"cell.objective": ["bar", "fm"]},
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return toy_data.write(tmp_path_factory.mktemp("data") / "démos")


@pytest.fixture(scope="module")
def local(data):
    file = write_study(data.parent / "study.yaml", data, **STUDY)
    run_study(file, data.parent / "local")
    return file, data.parent / "local"


def assert_same_study(a, b):
    one, other = (json.loads((out / "results.json").read_text()) for out in (a, b))
    assert other["complete"]
    for key in ("success_rate", "policies", "training"):
        assert [cell[key] for cell in one["cells"]] == [cell[key] for cell in other["cells"]]
    assert one["comparisons"][0]["ci95"] == other["comparisons"][0]["ci95"]
    for run in a.glob("cells/*/seed-0/gym*"):
        assert_same_episodes(Run(run), Run(b / run.relative_to(a)))


def resume_points(out):
    return list(out.glob("cache/train-*/step-*/training.json"))


def finish(process):
    out, err = process.communicate(timeout=600)
    assert process.returncode == 0, out + err
    return err


def lose(cluster, node):
    """With all that runs on it, as when a machine loses power."""
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    for process in [*raylet.children(recursive=True), raylet]:
        process.kill()
    cluster.remove_node(node, allow_graceful=False)


def test_cells_side_by_side_on_one_machine(local, tmp_path):
    results = run_study(local[0], tmp_path / "my out", jobs=2)
    assert_same_study(local[1], tmp_path / "my out")
    assert not any(stage["reused"] for stage in results["stages"])


@pytest.mark.slow
def test_a_study_on_ray_survives_a_lost_node(local, tmp_path, monkeypatch):
    with clusters.ray_cluster(monkeypatch) as (cluster, node):
        on = "--on", f"ray:{cluster.address}"
        with start("praxis-vla", "run", local[0], "--out", tmp_path, *on) as process:
            raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)

            def training_there():
                held = [f.path for p in raylet.children() for f in clusters.open_files(p)]
                return any(point.parts[-3] in "".join(held) for point in resume_points(tmp_path))

            wait_until(lambda: process.poll() is not None or training_there(), 300)
            lose(cluster, node)
            assert process.poll() is None, process.stderr.read()
            finish(process)
    assert_same_study(local[1], tmp_path)


def test_simulators_on_ray_survive_a_lost_node(tmp_path, monkeypatch):
    config = EvalConfig(out=tmp_path / "local", episodes=16)
    expected = evaluate("gym:toy_envs:slow-v0", "random", config)
    with clusters.ray_cluster(monkeypatch) as (cluster, node):
        run = "run", "gym:toy_envs:slow-v0", "--policy", "random", "--episodes", 16
        with start(
            "praxis-eval", *run, "--out", tmp_path / "ray", "--on", f"ray:{cluster.address}"
        ) as process:
            log = tmp_path / "ray/episodes.jsonl"
            wait_until(lambda: process.poll() or (log.exists() and log.read_text().count("\n") > 5))
            lose(cluster, node)
            assert "its node left the cluster" in finish(process)
    assert_same_episodes(expected, Run(tmp_path / "ray"))


def test_a_study_on_slurm_survives_preemption(local, tmp_path, monkeypatch):
    on = "--on", "slurm", "--cores", 1, "--slurm", "partition=usual"
    with (
        clusters.slurm(monkeypatch),
        start("praxis-vla", "run", local[0], "--out", tmp_path, *on) as process,
    ):
        wait_until(lambda: process.poll() is not None or resume_points(tmp_path), 300)
        urgent = ["sbatch", "-p", "urgent", "-c", "2", "-o", "/dev/null", "--wrap", "true"]
        subprocess.run(urgent, check=True)
        finish(process)
        assert "Restarts=1" in subprocess.getoutput("scontrol show job")
    assert_same_study(local[1], tmp_path)


def test_an_unreachable_cluster_is_refused_with_the_fix(local, tmp_path):
    run = "praxis-vla", "run", local[0], "--out", tmp_path, "--on"
    assert "ray start --head" in command(*run, f"ray:127.0.0.1:{clusters.free_port()}", code=2)
    assert "on a login node" in command(*run, "slurm", code=2, env={"PATH": str(tmp_path)})


@pytest.mark.parametrize("shard", [[], pytest.param(["--shard"], marks=pytest.mark.slow)])
def test_two_processes_train_as_one_does_and_resume(data, tmp_path, shard):
    changes = {
        "cell": {"objective": "ki", "codec": "fast"},
        "train": {"steps": 40, "save_every": 4, "accumulation": 2, "learning_rate": 1e-4},
    }
    file = write_study(tmp_path / "study.yaml", data, **changes)
    run_study(file, tmp_path / "one", evaluate=False)
    train = "praxis-vla", "train", file, "--out", tmp_path / "two", "--devices", 2, *shard
    with start(*train) as process:
        wait_until(lambda: process.poll() is not None or resume_points(tmp_path / "two"), 300)
        assert process.poll() is None, process.stderr.read()
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    wait_until(lambda: gone(children))
    assert not list(tmp_path.glob("two/cache/train-*/cell.json"))
    command(*train)
    one, two = (next(tmp_path.glob(f"{out}/cache/train-*")) for out in ("one", "two"))
    assert "Resuming" in (two / "launch.log").read_text()
    weights = [load_file(folder / "cell.safetensors") for folder in (one, two)]
    torch.testing.assert_close(*weights, atol=2e-5, rtol=0)
