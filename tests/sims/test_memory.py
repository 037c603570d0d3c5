import numpy as np
import pytest

import toy_data
from cells import write_study
from helpers import command

pytestmark = pytest.mark.sims

TRAIN = """
import re, sys, praxis_vla
assert praxis_vla.run_study(sys.argv[1], sys.argv[2], evaluate=False)["cells"][0]["error"] is None
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def test_training_memory_is_flat_at_ten_times_the_data(tmp_path):
    """The larger data's pictures are 480 MB once decoded."""

    def frame(episode, step):
        large = {"observation.images.counter": np.full((400, 400, 3), step, np.uint8)}
        return toy_data.numbered(0, step % 50) | large

    peaks = []
    for episodes in (2, 20):
        data = toy_data.write(tmp_path / f"data {episodes}", frame, [50] * episodes)
        study = write_study(tmp_path / "study.yaml", data, train={"augment": True, "steps": 100})
        peaks.append(int(command("python", "-c", TRAIN, study, tmp_path / str(episodes))) / 1024)
    print(peaks)
    assert peaks[1] < peaks[0] + 100
