"""What a release has stored opens whole in every later one. The samples are never rewritten."""

import json
import shutil

import numpy as np
import pytest
import torch

from helpers import REPOSITORY
from praxis_contracts import ActionSpec
from praxis_eval import Run, compare, diagnose
from praxis_eval.replay import replay
from praxis_vla import load_policy
from praxis_vla.checkpoint import load_codec
from praxis_vla.study.feature_report import find_runs
from toy_data import FOUR_COLOURS

SEEN = {f"observation.images.{name}": FOUR_COLOURS for name in ("front", "counter")}
SEEN |= {"task": "go left", "observation.state": np.ones(2, np.float32)}


def behavior(study):
    """What the release that wrote a sample computed from it, kept as its `expected.json`."""
    found = {}
    for folder in sorted(study.glob("cells/*/seed-0/checkpoint")):
        (policy := load_policy(folder, device="cpu")).reset(["e"])
        chunks = policy.act([SEEN], action_spec=ActionSpec([2]), episode_ids=["e"])
        found[folder.parts[-3]] = chunks.tolist()
    for folder in sorted(study.glob("cache/codec-*")):
        codec, scaling = load_codec(folder)
        chunk = scaling(torch.linspace(-0.01, 0.2, 8).view(1, 4, 2))
        found[folder.name] = scaling.invert(codec.decode(codec.encode(chunk))).tolist()
    return found


@pytest.fixture(params=["format-1"])
def study(request, tmp_path):
    stored = REPOSITORY / "tests/stored" / request.param
    return shutil.copytree(stored, tmp_path / "study", symlinks=True)


def test_checkpoints_and_codecs_compute_what_they_did(study):
    expected, found = json.loads((study / "expected.json").read_text()), behavior(study)
    assert list(found) == list(expected) and len(found) == 4
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-4, err_msg=name)


def test_a_study_and_its_runs_give_the_figures_that_they_did(study):
    results, runs = json.loads((study / "results.json").read_text()), find_runs([study])
    for cell in results["cells"]:
        run = runs[cell["name"]]
        assert run.results["overall"]["success_rate"] == cell["success_rate"]
        stored = cell["behavior"]["overall"]["delta_l2"]
        assert diagnose(Run(run.folder))["overall"]["delta_l2"] == pytest.approx(stored)
    assert len(list(replay(run, list(run.episodes)))) == 2
    for pair in results["comparisons"]:
        assert compare(runs[pair["a"]], runs[pair["b"]])["ci95"] == pytest.approx(pair["ci95"])
