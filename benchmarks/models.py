"""What the benchmarks of models share: one size, and contestants in processes of their own."""

import argparse
import contextlib
import json
import resource
import statistics
import subprocess
import sys
import time

import numpy as np

MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
CAMERAS, SIZE, LAYERS, CHUNK, STEPS, STATE, ACTION = ("a", "b"), 512, 16, 50, 10, 8, 7
TASK = "put the bowl on the plate"
CELL = {
    "objective": {"name": "fm", "steps": STEPS},
    "backbone": {"name": "smolvlm", "model": MODEL, "layers": LAYERS, "tune": "frozen"},
    "horizon": CHUNK,
}
SMOLVLA = {"load_vlm_weights": True, "num_vlm_layers": LAYERS, "chunk_size": CHUNK}


def parser(description):
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    made.add_argument("--side", help=argparse.SUPPRESS)
    return made


def has_bf16(device):
    from praxis_vla.hardware import Hardware

    return Hardware.find(device=device).precision == "bf16"


def spare_smolvla_emulation(device):
    """It always loads bf16 weights, which a processor without bf16 multiplies very slowly."""
    from lerobot.policies.smolvla.modeling_smolvla import SmolVLAPolicy

    build = SmolVLAPolicy.__init__

    def widened(self, *arguments, **options):
        build(self, *arguments, **options)
        self.float()

    if not has_bf16(device):
        SmolVLAPolicy.__init__ = widened


def peak_gb(device):
    if device == "cpu":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    import torch

    return torch.cuda.max_memory_allocated() / 1e9


def observations(count):
    random = np.random.default_rng(0)
    return [
        {
            f"observation.images.{c}": random.integers(256, size=(SIZE, SIZE, 3), dtype=np.uint8)
            for c in CAMERAS
        }
        | {"observation.state": random.standard_normal(STATE, np.float32), "task": TASK}
        for _ in range(count)
    ]


def contest(work, about, device):
    """In a contestant: time `work`, which must end on the host, for each line of input."""
    print("\n@", json.dumps(about), flush=True)
    for line in sys.stdin:
        started = time.perf_counter()
        work(json.loads(line))
        print("\n@", json.dumps([time.perf_counter() - started, peak_gb(device)]), flush=True)


def race(sides, cases, rounds):
    """Each side's median seconds for each case. They take turns, so that drift hits all alike."""

    def hear(process):
        return json.loads(next(line for line in process.stdout if line.startswith("@"))[1:])

    with contextlib.ExitStack() as stack:
        running, found = {}, {}
        for side in sides:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            command = [sys.executable, *sys.argv, "--side", side]
            running[side] = stack.enter_context(subprocess.Popen(command, **pipes))
            found[side] = {"about": hear(running[side]), "seconds": {case: [] for case in cases}}
        for case in cases:
            for _ in range(1 + rounds):
                for side, process in running.items():
                    print(json.dumps(case), file=process.stdin, flush=True)
                    seconds, found[side]["peak_gb"] = hear(process)
                    found[side]["seconds"][case].append(seconds)
    for side, own in found.items():
        first = {case: round(times[0], 2) for case, times in own["seconds"].items()}
        own["seconds"] = {case: statistics.median(t[1:]) for case, t in own["seconds"].items()}
        shown = {case: round(seconds, 4) for case, seconds in own["seconds"].items()}
        print(
            f"{side}: {own['about']}\n  {shown} s; first calls {first} s; {own['peak_gb']:.1f} GB"
        )
    return found
