"""Real LeRobot checkpoints through `lerobot:PATH`, and a cell through LeRobot's own classes."""

import json

import numpy as np
import pytest
import torch

from praxis_contracts import ActionSpec, ContractError, PraxisError, episode_seed
from praxis_eval import EvalConfig, evaluate
from praxis_eval.adapters.lerobot import LeRobotPolicy, read_config
from praxis_vla import load_policy
from praxis_vla.study.export import export
from toy_data import FOUR_COLOURS

SEEN = {
    "task": "go",
    "observation.state": np.float32([1, 2]),
    "observation.images.front": FOUR_COLOURS,
}
SMALL_ACT = {"dim_model": 32, "dim_feedforward": 32, "pretrained_backbone_weights": None}


def as_batch(seen):
    return {
        key: [value]
        if key == "task"
        else torch.tensor(value)[None]
        if value.ndim == 1
        else torch.tensor(value).permute(2, 0, 1)[None] / 255
        for key, value in seen.items()
    }


def checkpoint(folder, kind, **settings):
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies import factory

    shapes = {"observation.state": (2,), "observation.images.front": (3, 64, 96), "action": (2,)}
    kinds = FeatureType.STATE, FeatureType.VISUAL, FeatureType.ACTION
    *inputs, output = zip(shapes, map(PolicyFeature, kinds, shapes.values()), strict=True)
    device = "cuda" if torch.cuda.is_available() else "cpu"  # The adapter's choice.
    settings = {"chunk_size": 5, "n_action_steps": 3, "device": device} | settings
    config = factory.make_policy_config(
        kind, input_features=dict(inputs), output_features=dict([output]), **settings
    )
    sizes = {key: shape if len(shape) == 1 else (3, 1, 1) for key, shape in shapes.items()}
    statistics = {
        k: {"mean": torch.full(s, 0.2), "std": torch.full(s, 0.1)} for k, s in sizes.items()
    }
    policy = factory.get_policy_class(kind)(config).to(device).eval()
    parts = policy, *factory.make_pre_post_processors(config, dataset_stats=statistics)
    for part in parts:
        part.save_pretrained(folder)
    return folder, parts


@pytest.fixture(scope="module")
def act(tmp_path_factory):
    return checkpoint(tmp_path_factory.mktemp("act"), "act", **SMALL_ACT)


def assert_same_actions(folder, parts):
    policy, before, after = parts
    torch.manual_seed(episode_seed("e"))
    played = [after(policy.select_action(before(as_batch(SEEN))))[0].numpy() for _ in range(3)]
    ours = LeRobotPolicy(f"lerobot:{folder}")
    chunks = ours.act([SEEN], action_spec=ActionSpec([2]), episode_ids=["e"])
    np.testing.assert_allclose(chunks[0], played, atol=1e-5)


def test_act_gives_the_actions_that_lerobot_would_play(act):
    assert_same_actions(*act)


def test_a_checkpoint_cannot_ask_for_remote_code(act, tmp_path):
    stored = json.loads((act[0] / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(stored | {"trust_remote_code": True}))
    config = read_config(tmp_path)
    assert config.trust_remote_code is False
    assert config.input_features == act[1][0].config.input_features


@pytest.mark.sims
def test_smolvla_gives_the_actions_that_lerobot_would_play(tmp_path):
    sizes = {"num_vlm_layers": 2, "resize_imgs_with_padding": (128, 128), "load_vlm_weights": True}
    model = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
    assert_same_actions(*checkpoint(tmp_path, "smolvla", vlm_model_name=model, **sizes))


def test_interleaved_episodes_of_a_policy_with_history_each_get_lerobots_actions(tmp_path):
    ensembled = {"n_action_steps": 1, "temporal_ensemble_coeff": 0.01}
    _, (policy, before, after) = checkpoint(tmp_path, "act", **SMALL_ACT, **ensembled)
    ours, names = LeRobotPolicy(f"lerobot:{tmp_path}"), ["a", "b"]
    ours.reset(names)
    seen = [[SEEN | {"observation.state": np.float32([t, e])} for e in (0, 5)] for t in range(3)]
    got = np.array([ours.act(now, action_spec=ActionSpec([2]), episode_ids=names) for now in seen])
    for row in (0, 1):
        policy.reset()
        alone = [after(policy.select_action(before(as_batch(now[row])))).numpy() for now in seen]
        np.testing.assert_allclose(got[:, row], alone, atol=1e-5)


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


def test_cameras_and_the_convention_are_declared_and_checked(act, tmp_path):
    def play(options):
        config = EvalConfig(out=tmp_path / "run", episodes=1, max_steps=3, clip=True)
        return evaluate("gym:toy_envs:Seen-v0", f"lerobot:{act[0]}?{options}", config)

    with pytest.raises(ContractError, match="convention is 'joints'"):
        play("convention=joints")
    with pytest.raises(PraxisError, match="Did you mean 'front'"):
        play("camera.frnt=counter")
    assert play("camera.front=counter").complete
    with pytest.raises(PraxisError, match="other settings: policy"):
        play("camera.front=front")


def test_a_study_plays_baselines_on_its_episodes_and_says_what_that_is(act, study, tmp_path):
    baselines = {"act": f"lerobot:{act[0]}", "homing": "toy_policies:Homing"}
    changes = {"eval": {"episodes": 6, "max_steps": 20}, "seeds": [0, 1]}
    results = study(baselines=baselines, **changes)
    assert results["complete"] and not results["comparisons"]
    for baseline, pair in zip(results["baselines"], results["baseline_comparisons"], strict=True):
        (score,) = baseline["evals"].values()
        rates = results["cells"][0]["success_rate"], score["success_rate"]
        assert (score["episodes"], pair["difference"]) == (6, pytest.approx(rates[0] - rates[1]))
    assert score["successes"] > 0
    assert "not a one-axis comparison" in (tmp_path / "out/report.html").read_text()
    with pytest.raises(PraxisError, match=r"the baseline act: .* needs the camera 'top'"):
        study("other", baselines={"act": f"{baselines['act']}?camera.front=top"})
    assert not list(tmp_path.glob("other/cache/*"))


def test_lerobots_classes_play_an_exported_cells_own_actions(study, tmp_path):
    from lerobot.policies.factory import get_policy_class, make_pre_post_processors

    study(evaluate=False)
    folder = str(tmp_path / "exported")
    export(str(tmp_path / "out/cells/bar-bin-smolvlm/seed-0/checkpoint"), folder, None)
    assert json.loads((tmp_path / "exported/config.json").read_text())["type"] == "praxis_cell"
    config = read_config(tmp_path / "exported")
    config.n_action_steps = 3
    policy = get_policy_class(config.type).from_pretrained(folder, config=config)
    before, after = make_pre_post_processors(config, folder)
    cell, expected, played = load_policy(folder), [], []
    cell.reset(["e"])
    for step in range(6):
        seen = SEEN | {"observation.images.counter": FOUR_COLOURS[::-1] // (1 + step)}
        played.append(after(policy.select_action(before(as_batch(seen))))[0].numpy())
        if step % 3 == 0:
            expected += list(
                cell.act([seen], action_spec=ActionSpec([2]), episode_ids=["e"])[0, :3]
            )
    np.testing.assert_array_equal(played, expected)
