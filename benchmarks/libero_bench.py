"""Whole process, 2 workers, 4 episodes of 220 steps of libero_spatial/0, two 256 px cameras.

The peers render every step whatever the chunk, so they run once, with chunks of 10, where they
ask the least of the policy. Our shorter chunks are compared with that time too.
"""

import json
import socket
import subprocess
import tempfile
from pathlib import Path

from harness import HERE, PEERS, lerobot_eval, praxis_eval, report, timed

EPISODES, STEPS = 4, 220


def vla_eval(scratch, env):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    benchmark = {
        "benchmark": "vla_eval.benchmarks.libero.benchmark:LIBEROBenchmark",
        "episodes_per_task": EPISODES,
        "max_tasks": 1,
        "max_steps": STEPS,
        "params": {"suite": "libero_spatial", "send_wrist_image": True, "send_state": True},
    }
    config = {
        "server": {"url": f"ws://127.0.0.1:{port}"},
        "output_dir": str(scratch),
        "benchmarks": [benchmark],
    }
    (file := scratch / "vla-eval.yaml").write_text(json.dumps(config))
    run = [
        PEERS / "vla-eval",
        "run",
        "-c",
        file,
        "--no-docker",
        "--eval-id",
        "bench",
        "--num-shards",
        2,
    ]
    serve = [PEERS / "python", HERE / "peers" / "vla_eval_still.py", str(port)]
    with subprocess.Popen(
        serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            shards = ([*run, "--shard-id", shard] for shard in range(2))
            seconds = timed("vla-eval, chunks of 10", *shards, cwd=scratch, env=env)
        finally:
            server.terminate()
        assert server.stdout.read().count("query 2") == EPISODES * STEPS // 10
    return seconds


with tempfile.TemporaryDirectory() as folder:
    scratch = Path(folder)
    env = {"LIBERO_CONFIG_PATH": folder, "OMP_NUM_THREADS": "1"}
    # Each side fills robosuite's cache of compiled functions, and the peers write their settings.
    timed("warming up", [PEERS / "python", "-c", "import libero.libero"], env=env)
    options = ["--env.type=libero", "--env.task=libero_spatial", "--env.task_ids=[0]"]
    options += [f"--env.observation_{side}=256" for side in ("height", "width")]
    lerobot_eval(scratch / "warm peer", 2, 1, 2, 7, *options, env=env)
    praxis_eval("libero", scratch / "warm", ["libero_spatial/0"], 1, 1, chunk=1)
    ours = {
        chunk: praxis_eval(
            "libero", scratch / str(chunk), ["libero_spatial/0"], EPISODES, STEPS, chunk
        )
        for chunk in (10, 5, 1)
    }
    peers = {
        "vla-eval": vla_eval(scratch, env),
        "lerobot-eval": lerobot_eval(
            scratch / "lerobot", EPISODES, STEPS, EPISODES, 7, *options, env=env
        ),
    }
peer = min(peers.values())
for chunk, seconds in ours.items():
    print(f"chunks of {chunk}: {peer / seconds:.2f} times the faster peer")
report("libero", ours[10], peer, peers=peers, ratios={chunk: peer / s for chunk, s in ours.items()})
