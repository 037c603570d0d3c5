import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from cells import tiny_model
from praxis_contracts import ActionSpec, ContractError, PraxisError
from praxis_contracts.fingerprints import files_fingerprint
from praxis_vla import load_policy
from praxis_vla.backbones.stock import StockBackbone
from praxis_vla.model import Model
from praxis_vla.optimizer import Optimizer
from praxis_vla.study.experiment import Experiment
from toy_data import FOUR_COLOURS

KI = {"objective": "ki", "codec": "fast"}
TINY = {"name": "smolvlm", "model": "tiny", "image_size": 64}
OBSERVATION = {
    "task": "go left",
    "observation.state": np.ones(2, np.float32),
    "observation.images.front": FOUR_COLOURS,
    "observation.images.counter": np.zeros((4, 4, 3), np.uint8),
}


def act(policy, names=("e",), bound=1.0, observation=OBSERVATION):
    policy.reset(names)
    spec = ActionSpec([2], "float32", -bound, bound)
    return policy.act([observation] * len(names), action_spec=spec, episode_ids=names)


def fail_at(monkeypatch, failing_step, fault):
    update = Optimizer.update

    def faulty(self, step):
        if step == failing_step:
            fault(self)
        return update(self, step)

    monkeypatch.setattr(Optimizer, "update", faulty)


def interrupt(optimizer):
    raise KeyboardInterrupt


def test_a_batch_of_four_equals_two_of_two(weights):
    whole, halves = (
        weights(f"by {n}", cell=KI, train={"accumulation": n, "augment": True}) for n in (1, 2)
    )
    torch.testing.assert_close(whole, halves, atol=2e-5, rtol=0)


def test_six_steps_equal_three_a_resume_and_three(weights, monkeypatch, tmp_path, caplog):
    settings = {
        "cell": KI | {"backbone": TINY | {"standardize": True}},
        "train": {"save_every": 3, "augment": True},
    }
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        fail_at(patch, 4, interrupt)
        weights("resumed", **settings)
    with caplog.at_level("INFO"):
        resumed = weights("resumed", **settings)
    assert "from step 3" in caplog.text
    torch.testing.assert_close(resumed, weights("straight", **settings), atol=0, rtol=0)
    logs = [
        next(tmp_path.glob(f"{out}/cache/train-*/training.json")).read_text()
        for out in ("resumed", "straight")
    ]
    assert logs[0] == logs[1]
    assert [point["step"] for point in json.loads(logs[0])["validation"]] == [3, 6]


def test_the_feature_cache_and_checkpointing_change_no_weight(weights, monkeypatch):
    plain = weights("plain", cell=KI)
    torch.testing.assert_close(
        plain, weights("recomputed", cell=KI, train={"gradient_checkpointing": True})
    )
    monkeypatch.setattr(Experiment, "caches_features", False)
    torch.testing.assert_close(plain, weights("uncached", cell=KI), atol=2e-5, rtol=0)


@pytest.mark.parametrize(
    ("tune", "trained"),
    [
        ("frozen", set()),
        ("lora", {"lora"}),
        ("language", {"layers"}),
        ("full", {"layers", "vision", "embed"}),
    ],
)
def test_tune_decides_what_changes(weights, tune, trained):
    after = weights(tune, cell={"backbone": TINY | {"tune": tune}})
    before = tiny_model("fm").state_dict()
    parts = {
        "vision": "vision_model",
        "embed": "embed_tokens",
        "lora": "lora_B",
        "layers": "text_model.layers",
    }
    changed = set()
    for key, value in after.items():
        original = before.get(key.replace(".base_layer", ""), torch.zeros_like(value))
        if key.startswith("backbone.model") and "lora_A" not in key and not value.equal(original):
            changed.add(next((name for name, part in parts.items() if part in key), None))
    assert changed - {None} == trained


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(study, monkeypatch):
    fail_at(monkeypatch, 4, lambda optimizer: optimizer._parameters[0].grad.fill_(torch.nan))
    results = study(train={"save_every": 2})
    error = results["cells"][0]["error"]
    assert "not finite at step 5" in error
    assert (results["complete"], results["cells"][0]["success_rate"]) == (False, None)
    kept = error.rpartition("checkpoint is ")[2].removesuffix(".")
    assert kept.endswith("4")
    assert np.isfinite(act(load_policy(kept))).all()


def test_a_tracker_gets_the_curve(study, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    (cell,) = study(evaluate=False, train={"trackers": "tensorboard"})["cells"]
    events = EventAccumulator(
        str(next(tmp_path.glob("out/cache/train-*/trackers/praxis")))
    ).Reload()
    curve = [point["loss"] for point in cell["training"][0]["curve"]]
    assert [event.value for event in events.Scalars("loss")] == pytest.approx(curve)


def test_all_cells_of_a_seed_see_the_same_batches(study, monkeypatch):
    seen, forward = {}, Model.forward

    def watched(self, inputs, *rest):
        seen.setdefault(self, []).append(inputs.state.tolist())
        return forward(self, inputs, *rest)

    monkeypatch.setattr(Model, "forward", watched)
    study(evaluate=False, vary={"cell.objective": ["bar", "fm"]}, seeds=[0, 1])
    bar_0, fm_0, bar_1, fm_1 = seen.values()
    assert bar_0 == fm_0 != bar_1 == fm_1


def test_four_colours_reach_the_tower_the_same_from_a_dataset_and_from_a_rollout(
    study, monkeypatch
):
    seen, encode = [], StockBackbone.encode_images
    monkeypatch.setattr(StockBackbone, "encode_images", lambda s, x: seen.append(x) or encode(s, x))
    study()
    fronts = [images for images in seen if images.shape[1:] == FOUR_COLOURS.shape]
    assert {len(images) > 1 for images in fronts} == {True, False}
    assert all((images.cpu().numpy() == FOUR_COLOURS).all() for images in fronts)


@pytest.fixture
def checkpoint(study, tmp_path):
    study(evaluate=False, cell={"objective": "fm", "codec": "none"})
    return shutil.copytree(tmp_path / "out/cells/fm-smolvlm/seed-0/checkpoint", tmp_path / "moved")


def test_a_policy_keeps_noise_by_episode_clips_and_checks_its_inputs(checkpoint):
    policy = load_policy(checkpoint)
    both = act(policy, ["a", "b"])
    np.testing.assert_allclose(both[1:], act(policy, ["b#client-4"]), atol=1e-6)
    assert not np.allclose(both[0], both[1])
    assert np.abs(act(policy, ["a"], bound=0.01)).max() == np.float32(0.01)
    assert policy.extras()["clipped"] == (np.abs(both[0]) > 0.01).sum()
    with pytest.raises(ContractError, match="counter"):
        act(policy, observation={k: v for k, v in OBSERVATION.items() if "counter" not in k})


def test_only_inference_settings_can_change_at_loading(checkpoint):
    usual, quick = load_policy(checkpoint), load_policy(checkpoint, objective={"steps": 1})
    assert usual.identity != quick.identity
    assert not np.allclose(act(usual), act(quick))
    with pytest.raises(PraxisError, match="how the cell is trained"):
        load_policy(checkpoint, objective={"predicts": "action"})


@pytest.mark.parametrize("damage", ["cut", "flipped", "dropped", "renamed", "newer", "json"])
def test_a_damaged_checkpoint_is_a_clear_error(checkpoint, damage):
    file, about = (
        checkpoint / "cell.safetensors",
        json.loads((checkpoint / "cell.json").read_text()),
    )
    content, tensors = file.read_bytes(), {k: v.clone() for k, v in load_file(file).items()}
    if damage in ("cut", "flipped"):
        file.write_bytes(content[:-4] + b"flip" * (damage == "flipped"))
    elif damage in ("dropped", "renamed"):
        spread = tensors.pop("actions.spread")
        save_file(tensors | ({"action.spread": spread} if damage == "renamed" else {}), file)
        about["weights"] = files_fingerprint(checkpoint, [file])
    about["format_version"] += damage == "newer"
    (checkpoint / "cell.json").write_text(json.dumps(about)[: 50 if damage == "json" else None])
    with pytest.raises(PraxisError, match=r"damaged|missing or extra|Upgrade"):
        load_policy(checkpoint)


@pytest.mark.cuda
def test_a_cell_trained_on_cuda_in_bf16_acts_alike_on_the_cpu(study, tmp_path):
    assert study(cell=KI, train={"precision": "auto"})["complete"]
    folder = tmp_path / "out/cells/ki-fast-smolvlm/seed-0/checkpoint"
    on_gpu, on_cpu = load_policy(folder), load_policy(folder, device="cpu", precision="fp32")
    assert on_gpu.identity.endswith("cuda-bf16")
    np.testing.assert_allclose(act(on_gpu), act(on_cpu), atol=0.02)
