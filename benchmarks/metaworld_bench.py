"""Whole process, 2 workers, 4 tasks × 4 episodes of 200 steps, 480 px, chunks of 10."""

import tempfile
from pathlib import Path

from harness import lerobot_eval, praxis_eval, report

TASKS = ("reach-v3", "push-v3", "drawer-open-v3", "button-press-v3")
EPISODES, STEPS = 4, 200

with tempfile.TemporaryDirectory() as scratch:
    ours = praxis_eval("metaworld", Path(scratch, "ours"), TASKS, EPISODES, STEPS, chunk=10)
    options = "--env.type=metaworld", f"--env.task={','.join(TASKS)}"
    peer = lerobot_eval(Path(scratch, "peer"), EPISODES, STEPS, EPISODES * len(TASKS), 4, *options)
report("metaworld", ours, peer)
