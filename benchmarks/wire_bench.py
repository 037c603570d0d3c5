"""A round trip on loopback TCP with two 256 px images and a chunk of 10, against openpi's client.

Each side's figure is the median of five alternating rounds' medians.
"""

import argparse
import statistics
import subprocess
import time

import numpy as np
from harness import BIN, HERE, install, report

from praxis_contracts import ActionSpec, Contract, RemotePolicy
from praxis_eval.runtimes import _python

CALLS, ROUNDS = 2000, 5


def ours(size):
    serve = [BIN / "praxis-eval", "serve", f"{HERE}/still.py:Still", "--bind", "tcp://127.0.0.1:*"]
    contract = Contract(dict.fromkeys(("image", "image2"), (size, size)), 8, ActionSpec([7]))
    images = np.random.default_rng(0).integers(256, size=(2, size, size, 3), dtype=np.uint8)
    observation = {
        "observation.images.image": images[0],
        "observation.images.image2": images[1],
        "observation.state": np.zeros(8, np.float32),
        "task": "put the bowl on the plate",
    }
    times = []
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            with RemotePolicy(server.stdout.readline().split()[-1], contract) as policy:
                policy.reset(["episode"])
                for _ in range(CALLS):
                    started = time.perf_counter()
                    policy.act([observation], action_spec=contract.action, episode_ids=["episode"])
                    times.append(time.perf_counter() - started)
        finally:
            server.terminate()
    return 1000 * statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=256)
    size = parser.parse_args().size
    venv = HERE.parent / ".tools" / "openpi"  # It pins NumPy 1, whose builds end at Python 3.12.
    subprocess.run(
        [BIN / "uv", "venv", "-q", "--allow-existing", "-p", _python("3.12"), venv], check=True
    )
    install("openpi-client==0.1.2", "typing-extensions", python=venv)
    peer = [venv / "bin/python", HERE / "peers/openpi_round_trip.py", str(CALLS), str(size)]
    rounds = [(ours(size), float(subprocess.check_output(peer))) for _ in range(ROUNDS)]
    for own, other in rounds:
        print(f"ours {own:.3f} ms, openpi {other:.3f} ms")
    report("wire", *map(statistics.median, zip(*rounds, strict=True)), unit="ms")


main()
