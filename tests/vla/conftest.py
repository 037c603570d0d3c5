import pytest
from safetensors.torch import load_file

import toy_data
from cells import write_study
from praxis_vla import run_study


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """LeRobot v3, with one camera as images and one as video. Copy it before you damage it."""
    root = tmp_path_factory.mktemp("data") / "démos v3"
    return toy_data.write(root, videos=["observation.images.counter"])


@pytest.fixture
def study(tmp_path, dataset):
    """Run a toy study, with some of its sections changed."""

    def run(out="out", evaluate=True, smoke=False, **changes):
        file = write_study(tmp_path / "study.yaml", dataset, **changes)
        return run_study(file, tmp_path / out, evaluate=evaluate, smoke=smoke)

    return run


@pytest.fixture
def weights(tmp_path, study):
    """Train a toy study's only cell, and give its stored tensors."""

    def train(out, **changes):
        (cell,) = study(out, evaluate=False, **changes)["cells"]
        assert cell["error"] is None
        return load_file(
            tmp_path / out / "cells" / cell["name"] / "seed-0/checkpoint/cell.safetensors"
        )

    return train
