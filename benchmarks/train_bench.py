"""Ten passes over a video dataset: `praxis-vla train` against LeRobot's SmolVLA.

Both are whole commands, with loading, cache building and saving, and train the expert and the
state's projection alone. Ours runs in full. The others are stopped after a few steps, and the
missing ones are added at their median time.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import models
import numpy as np
from harness import PEERS, report, timed
from models import ACTION, CAMERAS, SIZE, STATE

PASSES = 10


def write_data(root, frames):
    from praxis_contracts import ActionSpec, Contract
    from praxis_vla.data.writer import Demonstration, write_dataset

    random = np.random.default_rng(0)
    scene = np.kron(
        random.integers(256, size=(16, 16, 3), dtype=np.uint8), np.ones((32, 32, 1), np.uint8)
    )
    episodes = [
        Demonstration(
            models.TASK,
            [
                {c: np.roll(scene, 3 * t + e, i) for i, c in enumerate(CAMERAS)}
                for t in range(frames // 2)
            ],
            *(random.uniform(-1, 1, (frames // 2, size)) for size in (STATE, ACTION)),
        )
        for e in range(2)
    ]
    contract = Contract(dict.fromkeys(CAMERAS, (SIZE, SIZE)), STATE, ActionSpec([ACTION]), 20)
    write_dataset(root, contract, episodes, {}, video=True)


def contestant(side, device, record, *command):
    """The real command, with a note of when each step ended."""
    if side == "praxis":
        from praxis_vla.cli import main
        from praxis_vla.optimizer import Optimizer

        owner, name = Optimizer, "update"
    else:
        from lerobot.scripts import lerobot_train

        models.spare_smolvla_emulation(device)
        main, owner, name = lerobot_train.main, lerobot_train, "update_policy"
    update, ends = getattr(owner, name), []

    def noted(*arguments, **options):
        result = update(*arguments, **options)
        ends.append(time.perf_counter())
        return result

    setattr(owner, name, noted)
    sys.argv = [side, *command]
    try:
        main()
    finally:
        Path(record).write_text(json.dumps([ends, models.peak_gb(device)]))


def measure(label, side, steps, *command):
    record = scratch / "record.json"
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if options.device == "cpu" else {}
    python = sys.executable if side == "praxis" else PEERS / "python"
    whole = [python, __file__, "--device", options.device, "--side", side, record, *command]
    seconds = timed(f"{label}, {steps} steps", whole, env=hidden)
    ends, peak = json.loads(record.read_text())
    assert len(ends) == steps
    step = statistics.median(np.diff(ends))
    seconds += (STEPS - steps) * step
    print(f"  {step:.2f} s a step; {seconds:.0f} s for {STEPS} steps; {peak:.1f} GB")
    return seconds, peak


def praxis(augment):
    steps = FEW if augment else STEPS
    source = {"path": str(scratch / "data"), "cameras": {"a": "image", "b": "image2"}}
    study = {
        "data": {"dataset": source | {"convention": "libero-delta-pose-close"}, "validation": 0},
        "cell": models.CELL,
        "train": {"steps": steps, "batch_size": BATCH, "augment": augment},
        "eval": {"benchmark": "libero", "tasks": ["libero_goal/0"]},
    }
    (file := scratch / "study.yaml").write_text(json.dumps(study))
    command = "train", file, "--out", scratch / f"praxis-{augment}"
    return measure("ours" + ", augmented" * augment, "praxis", steps, *command)


def lerobot(augment, precision):
    settings = {f"policy.{name}": value for name, value in models.SMOLVLA.items()} | {
        "policy.device": options.device,
        "policy.push_to_hub": False,
        "policy.optimizer_fused": True,
        "trackio.enable": False,
        "dataset.repo_id": "local/dataset",
        "dataset.root": scratch / "data",
        "dataset.video_backend": "pyav",
        "dataset.image_transforms.enable": augment,
        "accelerator.mixed_precision": repr(precision),  # As YAML, a bare `no` is false.
        "output_dir": scratch / f"lerobot-{augment}-{precision}",
        "steps": FEW,
        "batch_size": BATCH,
        "num_workers": 0 if options.device == "cpu" else 8,
    }
    command = ["--policy.type=smolvla", *(f"--{key}={value}" for key, value in settings.items())]
    label = f"lerobot, mixed precision {precision}" + ", augmented" * augment
    return measure(label, "lerobot", FEW, *command)


if "--side" in sys.argv:
    contestant(sys.argv[4], sys.argv[2], *sys.argv[5:])
elif __name__ == "__main__":
    parser = models.parser(__doc__)
    parser.add_argument("--frames", type=int, default=48)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--few", type=int, default=5, help="steps of those that are stopped")
    options = parser.parse_args()
    BATCH, FEW = options.batch, options.few
    STEPS = PASSES * options.frames // BATCH
    print(f"ours: {models.CELL}\nlerobot: {models.SMOLVLA}")
    print(f"{options.frames} frames of two {SIZE} px cameras, batch {BATCH}")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        write_data(scratch / "data", options.frames)
        precisions = ["no"] + ["bf16"] * models.has_bf16(options.device)
        peers = {precision: lerobot(False, precision) for precision in precisions}
        best = min(peers, key=peers.get)
        own, augmented = praxis(False), [praxis(True), lerobot(True, best)]
    ratio = augmented[1][0] / augmented[0][0]
    print(f"With augmentation, and so no feature cache: {ratio:.2f} times as fast")
    memory = {"ours": own[1], "ours, augmented": augmented[0][1], "peer": peers[best][1]}
    report("train", own[0], peers[best][0], augmented_ratio=ratio, peak_gb=memory)
