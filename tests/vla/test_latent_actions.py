import json
import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file

from praxis_contracts import PraxisError
from praxis_vla.latent_actions import LATENT_ACTIONS
from praxis_vla.latent_actions.centricity import mutual_information, probe_error
from praxis_vla.latent_actions.model import LatentActionModel
from praxis_vla.optimizer import minimize

SMALL = {"width": 16, "layers": 1, "steps": 3, "batch_size": 4}
SMALL |= {"dino": {"model": "tiny", "image_size": 28, "grid": 2}}


def model(**settings):
    torch.manual_seed(0)
    return LatentActionModel(LATENT_ACTIONS.parse({"name": "supervise", **SMALL, **settings}), 8, 1)


def test_the_cross_term_swaps_only_the_latent():
    made, (now, then) = model().eval(), torch.randn(2, 40, 2, 4, 8)
    made.train().loss(now, then)  # Its codebook starts from the first batch.
    torch.nn.init.normal_(made.eval().change[1].weight)
    codes = [made.encode(now[:, v], then[:, v])[0] for v in (0, 1)]
    terms = [made.error(now[:, v], then[:, v], codes[w]) for v in (0, 1) for w in (0, 1)]
    torch.testing.assert_close(made.loss(now, then), sum(terms) / 2)


@pytest.mark.parametrize(("view", "place"), [("front", 0), ("Wrist", 1), ("WRIST ", 1)])
def test_labels_come_from_the_first_view_in_any_letter_case(view, place, monkeypatch):
    made, (now, then) = model(views=[view], cross=False), torch.randn(2, 40, 2, 4, 8)
    made.train().loss(now, then)
    monkeypatch.setattr(made.eval(), "_pair", lambda *_: (now, then))
    corpus = SimpleNamespace(contract=SimpleNamespace(cameras=["front", "wrist"]))
    tokens = made.label(SimpleNamespace(corpus=corpus), np.arange(40))[1]
    same = [tokens.equal(made.encode(now[:, v], then[:, v])[1]) for v in (0, 1)]
    assert same == [place == 0, place == 1]


def test_the_cross_term_spends_the_tokens_on_what_both_views_share():
    """One of four actions shows in both views, and each view has a larger jitter of its own."""
    effects = torch.randn(2, 4, 4, 8, generator=torch.Generator().manual_seed(1))

    def frames(count):
        action, jitter = torch.randint(4, (count,)), torch.randint(4, (count, 2))
        then = effects[0][action][:, None] + 1.2 * effects[1][jitter]
        return torch.zeros_like(then), then, action

    errors = {}
    for cross in (False, True):
        made = model(
            cross=cross, tokens=1, vocabulary=4, code_width=8, steps=250, learning_rate=3e-3
        )
        made.scale += 1
        minimize(made, lambda made=made: made.loss(*frames(32)[:2]), made.config, "it")
        now, then, action = frames(400)
        x, y = made.encode(now[:, 0], then[:, 0])[0][:, 0].detach().numpy(), np.eye(4)[action]
        errors[cross] = probe_error(x[:200], y[:200], x[200:], y[200:])
    assert errors[True] < errors[False] - 0.1


def test_mutual_information_and_the_probe_equal_their_formulas():
    generator = np.random.default_rng(0)
    x, noise = generator.normal(size=(2, 4000, 1))
    y = 0.8 * x + 0.6 * noise
    assert mutual_information(x, y) == pytest.approx(-np.log2(1 - 0.8**2) / 2, abs=0.05)
    assert mutual_information(x, noise) == pytest.approx(0, abs=0.05)
    code = generator.integers(4, size=(4000, 1)).astype(float)
    assert mutual_information(code, code + 0.01 * noise) == pytest.approx(2, abs=0.05)
    assert mutual_information(code, code) == pytest.approx(2, abs=0.05)
    assert probe_error(x[:2000], y[:2000], x[2000:], y[2000:]) == pytest.approx(0.36, abs=0.03)


def test_latent_actions_are_an_axis_whose_stages_are_shared(study):
    cell = {"objective": "ki", "latent_actions": {"name": "pretrain", **SMALL}}
    sweeps = {"cell.latent_actions": ["none", "supervise"], "cell.objective": ["fm"]}
    results = study(cell=cell, sweeps=sweeps)
    names = [
        "ki-bin-smolvlm-pretrain",
        "ki-bin-smolvlm",
        "ki-smolvlm-supervise",
        "fm-smolvlm-pretrain",
    ]
    assert [(c["name"], c["error"]) for c in results["cells"]] == [(name, None) for name in names]
    kinds = Counter(stage["kind"] for stage in results["stages"])
    assert [kinds[kind] for kind in ("dino", "latent_actions", "labels", "pretraining")] == [1] * 4
    assert (names[2], "cell.codec") in [(each["b"], each["what"]) for each in results["forced"]]
    assert len(results["cells"][2]["training"][0]["quality"]) == 2


def test_a_backbone_is_pretrained_on_video_without_actions(weights, dataset, tmp_path):
    videos = shutil.copytree(dataset, tmp_path / "videos")
    about = json.loads((videos / "meta/info.json").read_text())
    del about["features"]["action"], about["features"]["observation.state"]
    (videos / "meta/info.json").write_text(json.dumps(about))
    for file in videos.glob("data/*/*.parquet"):
        pq.write_table(pq.read_table(file).drop_columns(["action", "observation.state"]), file)
    latent = {"name": "pretrain", "videos": str(videos), "pretrain_steps": 20, **SMALL}
    train = {"steps": 1, "learning_rate": 1e-3}
    trained = weights("out", cell={"latent_actions": latent}, train=train)
    (stage,) = tmp_path.glob("out/cache/pretraining-*")
    pretrained, plain = load_file(stage / "cell.safetensors"), weights("plain", train=train)
    key = next(key for key in trained if key.endswith("layers.0.mlp.up_proj.weight"))
    assert (trained[key] - pretrained[key]).abs().max() < 1.1e-3
    assert (trained[key] - plain[key]).abs().max() > 3e-3


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ({"latent_actions": "supervise"}, "bar has no such lane"),
        (
            {"objective": "fm", "codec": "none", "latent_actions": "supervise"},
            "fm has no such lane",
        ),
        ({"latent_actions": {"name": "pretrain", "views": "front"}}, "needs two views"),
    ],
)
def test_impossible_latent_actions_are_refused(study, cell, reason):
    with pytest.raises(PraxisError, match=reason):
        study(cell=cell)
