"""Real LeRobot checkpoints through `lerobot:PATH`."""

import numpy as np
import pytest
import torch

from praxis_contracts import ActionSpec, ContractError, PraxisError
from praxis_eval import EvalConfig, evaluate
from praxis_eval.adapters.lerobot import LeRobotPolicy
from toy_data import FOUR_COLOURS

SEEN = {
    "task": "go",
    "observation.state": np.float32([1, 2]),
    "observation.images.front": FOUR_COLOURS,
}


@pytest.fixture(scope="module")
def act(tmp_path_factory):
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.policies.act.modeling_act import ACTPolicy
    from lerobot.policies.factory import make_pre_post_processors

    shapes = {"observation.state": (2,), "observation.images.front": (3, 64, 96), "action": (2,)}
    kinds = FeatureType.STATE, FeatureType.VISUAL, FeatureType.ACTION
    *inputs, output = zip(shapes, map(PolicyFeature, kinds, shapes.values()), strict=True)
    config = ACTConfig(
        input_features=dict(inputs),
        output_features=dict([output]),
        chunk_size=5,
        n_action_steps=3,
        dim_model=32,
        dim_feedforward=32,
        pretrained_backbone_weights=None,
        device="cpu",
    )
    sizes = {key: shape if len(shape) == 1 else (3, 1, 1) for key, shape in shapes.items()}
    statistics = {
        k: {"mean": torch.full(s, 0.2), "std": torch.full(s, 0.1)} for k, s in sizes.items()
    }
    parts = ACTPolicy(config).eval(), *make_pre_post_processors(config, dataset_stats=statistics)
    folder = tmp_path_factory.mktemp("act")
    for part in parts:
        part.save_pretrained(folder)
    return folder, parts


def test_it_gives_the_actions_that_lerobot_would_play(act):
    folder, (policy, before, after) = act
    batch = {
        "observation.state": torch.tensor([[1.0, 2.0]]),
        "observation.images.front": torch.tensor(FOUR_COLOURS).permute(2, 0, 1)[None] / 255,
    }
    played = [after(policy.select_action(before(batch)))[0].numpy() for _ in range(3)]
    ours = LeRobotPolicy(f"lerobot:{folder}").act(
        [SEEN], action_spec=ActionSpec([2]), episode_ids=["e"]
    )
    np.testing.assert_allclose(ours[0], played, atol=1e-5)


def test_a_world_models_last_predicted_frame_is_the_future(act, monkeypatch):
    """ACT stands in for Cosmos3 and LingBot-VA, whose weights are too large to test with."""
    folder, (policy, *_) = act
    predict = type(policy).predict_action_chunk

    def dreaming(self, batch):
        self.last_predicted_latents = torch.arange(6.0).view(1, 3, 2, 1, 1).expand(1, 3, 2, 16, 16)
        return predict(self, batch)

    monkeypatch.setattr(type(policy), "predict_action_chunk", dreaming)
    ours = LeRobotPolicy(f"lerobot:{folder}")
    assert ours.act([SEEN], action_spec=ActionSpec([2]), episode_ids=["e"]).shape == (1, 5, 2)
    np.testing.assert_array_equal(ours.extras()["future"], np.tile([1, 3, 5], (1, 64, 1)))


def test_other_cameras_and_other_folders_are_refused(act, tmp_path):
    with pytest.raises(ContractError, match="needs the camera 'front'"):
        evaluate("gym:toy_envs:Point-v0", f"lerobot:{act[0]}", EvalConfig(out=tmp_path / "run"))
    with pytest.raises(PraxisError, match="no LeRobot checkpoint"):
        LeRobotPolicy(f"lerobot:{tmp_path}")
