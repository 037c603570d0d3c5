import os
import subprocess
import sys

import pytest
from hypothesis import settings

from helpers import REPOSITORY

# Two test processes share two cores with their simulators.
os.environ.setdefault("OMP_NUM_THREADS", "1")
if sys.platform == "linux":
    os.environ.setdefault("MUJOCO_GL", "egl")

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def example_plugins(tmp_path_factory):
    """The environment variables under which the worked example is really installed."""
    from uv import find_uv_bin

    target = tmp_path_factory.mktemp("plugins")
    install = [find_uv_bin(), "pip", "install", "-q", "--no-deps", "--python", sys.executable]
    subprocess.run(
        [*install, "--target", target, REPOSITORY / "examples/praxis-example"], check=True
    )
    return {"PYTHONPATH": str(target)}


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
