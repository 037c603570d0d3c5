"""What the learned parts achieve on held-out episodes of real MetaWorld, with real DINOv2."""

import json

import pytest

from head_quality import behavior_quality
from praxis_vla import run_study
from praxis_vla.codecs import CODECS
from praxis_vla.study.codec_survey import survey
from praxis_vla.study.plan import read_plan

pytestmark = pytest.mark.slow

WORLD = {"benchmark": "metaworld", "protocol": "draft", "settings": {"image_size": 56}}
WORLD |= {"tasks": ["button-press-v3", "drawer-open-v3", "window-open-v3"]}
SMALL = {"dino": {"image_size": 56, "grid": 2}, "width": 32, "layers": 1, "learning_rate": 3e-3}
STUDY = {
    "data": {"collect": WORLD | {"episodes": 10}, "stride": 2, "validation": 0.2},
    "cell": {
        "objective": "fm",
        "backbone": {"name": "smolvlm", "model": "tiny", "image_size": 64},
        "horizon": 8,
    },
    "train": {"steps": 600, "batch_size": 32, "learning_rate": 3e-3},
    "eval": WORLD | {"execute": 4},
    "vary": {
        "cell.head": [
            {"name": "world-pilot", **SMALL, "steps": 300, "batch_size": 32, "folds": 2},
            {"name": "behavior-vla", **SMALL, "steps": 200, "batch_size": 12},
        ]
    },
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heads")
    (folder / "study.yaml").write_text(json.dumps(STUDY))
    return folder, run_study(folder / "study.yaml", folder / "out", evaluate=False)


def test_the_world_model_beats_nothing_moves_and_the_mean(trained):
    quality = trained[1]["cells"][0]["training"][0]["quality"]
    features, still, actions, mean = quality.values()
    assert features < still
    assert actions < mean


def test_retrieval_finds_the_task_and_the_prior_beats_a_mean_and_a_step_counter(trained):
    """A scripted expert keeps time so well that on undisturbed episodes a counter loses only to
    the head at its full size, in studies/metaworld-heads.yaml."""
    found = behavior_quality(trained[0] / "study.yaml", trained[0] / "out")
    for name, own in found.items():
        assert own["retrieval"] >= 0.9
        assert own["prior"] < own["task mean"]
        assert own["prior"] < own["step counter"] or name == "as recorded"


def test_oats_error_falls_with_each_prefix_because_of_nested_dropout(trained):
    size = {"name": "oat", "width": 48, "encoder_layers": 1, "decoder_layers": 2}
    size |= {"steps": 600, "batch_size": 48, "learning_rate": 2e-3}
    codecs = [CODECS.parse(size | {"nested_dropout": nested}) for nested in (True, False)]
    data = read_plan(trained[0] / "study.yaml").points[0].experiment.data
    nested, plain = (
        [e["mse"] for e in row["errors"]] for row in survey(data, codecs, 32, trained[0] / "out")
    )
    print(nested, plain)
    assert nested[0] > nested[1] > nested[2] > nested[3]
    assert nested[0] < plain[0]
