"""What the benchmarks share. Each compares us with a real peer, within one run."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
BIN = Path(sys.executable).parent
PEERS = HERE.parent / ".venv-peers/bin"  # LeRobot's and vla-eval's commands, with simulators.
ENVIRONMENT = {"MUJOCO_GL": "egl", **os.environ}


def install(*requirements, python):
    command = [BIN / "uv", "pip", "install", "-q", "--compile-bytecode", "--python", python]
    subprocess.run([*command, *requirements], check=True)


def timed(label, *commands, cwd=None, env=()):
    """Seconds until all the commands, started together, have ended well."""
    with tempfile.TemporaryFile("w+") as log:
        options = {"stdout": log, "stderr": log, "cwd": cwd, "env": ENVIRONMENT | dict(env)}
        started = time.perf_counter()
        running = [subprocess.Popen(list(map(str, command)), **options) for command in commands]
        codes = [process.wait() for process in running]
        seconds = time.perf_counter() - started
        if any(codes):
            log.seek(0)
            sys.exit(f"{log.read()[-4000:]}\n{label} failed")
    print(f"{label}: {seconds:.1f} s", flush=True)
    return seconds


def praxis_eval(benchmark, out, tasks, episodes, steps, chunk):
    """The whole command, with a policy that sees all cameras and stands still."""
    options = {
        "--policy": f"{HERE}/still.py:Still",
        "--out": out,
        "--tasks": ",".join(tasks),
        "--episodes": episodes,
        "--max-steps": steps,
        "--execute": chunk,
        "--workers": 2,
    }
    command = [
        BIN / "praxis-eval",
        "run",
        benchmark,
        *(x for pair in options.items() for x in pair),
    ]
    seconds = timed(f"praxis-eval, chunks of {chunk}", command)
    records = [json.loads(line) for line in (out / "episodes.jsonl").read_text().splitlines()]
    assert [record["steps"] for record in records] == [steps] * episodes * len(tasks)
    return seconds


def lerobot_eval(out, episodes, steps, total, dim, *options, env=()):
    out.mkdir()
    features = json.dumps({"action": {"type": "ACTION", "shape": [dim]}})
    command = [
        PEERS / "python",
        HERE / "peers" / "lerobot_still.py",
        *options,
        f"--output_dir={out}",
        f"--eval.n_episodes={episodes}",
        f"--eval.max_episode_steps={steps}",
        "--eval.batch_size=2",
        "--policy.type=act",
        f"--policy.output_features={features}",
        "--policy.device=cpu",
        "--policy.pretrained_backbone_weights=null",
        "--policy.dim_model=32",
        "--policy.chunk_size=10",
        "--policy.n_action_steps=10",
    ]
    seconds = timed("lerobot-eval, chunks of 10", command, env=env)
    overall = json.loads((out / "eval_info.json").read_text())["overall"]
    assert (overall["n_episodes"], overall["n_success"]) == (total, 0), overall
    return seconds


def report(name, ours, peer, unit="s", **more):
    """The last line. `ours` and `peer` are times, so a ratio above 1 means that we are faster."""
    print(
        json.dumps(
            {"name": name, "ours": ours, "peer": peer, "ratio": peer / ours, "unit": unit, **more}
        )
    )
