"""A cell on real LIBERO: over our wire, in the real lerobot-eval and in the real vla-eval."""

import json
import socket
import subprocess

import numpy as np
import pytest

import toy_data
from cells import write_study
from helpers import REPOSITORY, serving, start, wait_until
from praxis_eval import EvalConfig, evaluate
from praxis_vla import run_study
from praxis_vla.study.export import export

BIN = REPOSITORY / ".venv-peers/bin"  # `make peers` builds it.
STEPS = 6


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    def frame(episode, step):
        picture = np.full((32, 32, 3), 20 * step, np.uint8)
        pictures = {f"observation.images.{name}": picture for name in ("image", "image2")}
        values = np.linspace(-0.5, 0.5, 8, dtype=np.float32) * step / 12
        return {"action": values[:7], "observation.state": values, **pictures}

    folder = tmp_path_factory.mktemp("cell")
    data = {"path": str(toy_data.write(folder / "data", frame, fps=20))}
    changes = {
        "data": {"dataset": data | {"convention": "libero-delta-pose-close"}},
        "eval": {"benchmark": "libero", "tasks": ["libero_spatial/0"]},
    }
    run_study(write_study(folder / "study.yaml", "", **changes), folder / "out", evaluate=False)
    checkpoint = folder / "out/cells/bar-bin-smolvlm/seed-0/checkpoint"
    return export(str(checkpoint), str(folder / "exported"), None)


@pytest.fixture
def libero_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("LIBERO_CONFIG_PATH", str(tmp_path / "libero"))
    subprocess.run([BIN / "python", "-c", "import libero.libero"], input=b"n\n", check=True)


@pytest.mark.sims
def test_praxis_eval_plays_it_over_zeromq(cell, tmp_path):
    with serving("praxis-vla", "serve", cell) as address:
        config = EvalConfig(out=tmp_path / "run", tasks=["libero_goal/7"], episodes=1, max_steps=8)
        run = evaluate("libero", address, config)
    assert run.complete
    assert run.trace(next(iter(run.episodes)))["chunks"].shape == (2, 4, 7)


@pytest.mark.slow
def test_lerobot_eval_plays_it(cell, libero_settings, tmp_path):
    options = {
        "policy.path": cell,
        "output_dir": tmp_path / "out",
        "env.type": "libero",
        "env.task": "libero_spatial",
        "env.task_ids": [0],
        "eval.n_episodes": 1,
        "eval.batch_size": 1,
        "eval.max_episode_steps": STEPS,
    }
    subprocess.run([BIN / "lerobot-eval", *(f"--{k}={v}" for k, v in options.items())], check=True)
    assert json.loads((tmp_path / "out/eval_info.json").read_text())["overall"]["n_episodes"] == 1


@pytest.mark.slow
def test_vla_eval_plays_it(cell, libero_settings, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    url = f"ws://127.0.0.1:{address[1]}"
    benchmark = {
        "benchmark": "vla_eval.benchmarks.libero.benchmark:LIBEROBenchmark",
        "episodes_per_task": 1,
        "max_tasks": 1,
        "max_steps": STEPS,
    }
    config = {"server": {"url": url}, "output_dir": str(tmp_path), "benchmarks": [benchmark]}
    (tmp_path / "run.yaml").write_text(json.dumps(config))

    def listening():
        assert server.poll() is None, server.stderr.read()
        with socket.socket() as probe:
            return probe.connect_ex(address) == 0

    with start("praxis-eval", "serve-vla-eval", cell, "--bind", url) as server:
        try:
            wait_until(listening)
            run = [BIN / "vla-eval", "run", "-c", "run.yaml", "--no-docker"]
            subprocess.run(run, check=True, cwd=tmp_path)
        finally:
            server.kill()
    (results,) = (json.loads(path.read_text()) for path in tmp_path.glob("**/*aggregate*.json"))
    (episode,) = results["tasks"][0]["episodes"]
    assert (episode["steps"], episode.get("failure_reason")) == (STEPS, None)
