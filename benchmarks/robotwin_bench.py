"""Whole process, one episode of stack_blocks_two: the expert's first 60 actions in chunks of 10
with three cameras, against RoboTwin's loop. Both use the draft protocol's raster shader."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import BIN, HERE, report, timed

from praxis_eval import Run
from praxis_eval.benchmark import Benchmark
from praxis_eval.checkouts import home
from praxis_eval.runtimes import find_runtime

STEPS = 60
POLICY = """
import numpy as np
class Played:
    def reset(self, episode_ids): pass
    def act(self, observations, **unused):
        return np.load({!r})[None, observations[0]["step"] :][:, :10]
"""

with tempfile.TemporaryDirectory() as folder:
    scratch = Path(folder)
    run = [BIN / "praxis-eval", "run", "robotwin", "--protocol", "draft", "--episodes", 1]
    run += ["--tasks", "stack_blocks_two", "--max-steps", STEPS, "--policy"]
    timed("finding the seed", [*run, "expert", "--out", scratch / "expert"])
    expert = Run(scratch / "expert")
    (record,) = expert.scored()
    np.save(actions := scratch / "actions.npy", expert.trace(record["id"])["actions"])
    (scratch / "played.py").write_text(POLICY.format(str(actions)))
    ours = timed("praxis-eval", [*run, f"{scratch}/played.py:Played", "--out", scratch / "ours"])
    python = find_runtime(Benchmark("robotwin")).python
    loop = [python, HERE / "peers/robotwin_every_step.py", actions, record["seed"], scratch / "out"]
    sources = ":".join(path for path in sys.path if path.endswith("src"))
    peer = timed("get_obs at every step", loop, env={"PYTHONPATH": sources, "PRAXIS_HOME": home()})
report("robotwin", ours, peer)
