"""Each speed-up leaves results as they were."""

import copy
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from uv import find_uv_bin

import cpu_graphs
from cells import BACKBONES, CONTRACT, noise, smooth_chunks, some_inputs, tiny_model, write_study
from helpers import SUPPORT, command, start
from praxis_contracts import EXECUTED_ACTIONS, IMAGES, STATE
from praxis_vla import kernels
from praxis_vla.backbones import smolvlm
from praxis_vla.data.store import RowStore, store_notes
from praxis_vla.deployment import deploy
from praxis_vla.hardware import Hardware
from praxis_vla.noise import Noise
from praxis_vla.policy import CellPolicy

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def on(device, inputs):
    inputs.state, inputs.images = inputs.state.to(device), [x.to(device) for x in inputs.images]
    return inputs


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("queries", "keys", "masked"), [(1, 9, True), (5, 9, True), (600, 600, False)]
)
def test_attention_equals_torchs_own(monkeypatch, dtype, queries, keys, masked):
    monkeypatch.setattr(kernels, "_PLAIN_IS_FASTER", True)
    torch.manual_seed(0)
    q, k, v = (torch.randn(2, h, n, 16).to(dtype) for h, n in [(6, queries), (2, keys), (2, keys)])
    mask = torch.randn(2, 1, queries, keys).to(dtype) if masked else None
    exact = F.scaled_dot_product_attention(
        q.float(), k.float(), v.float(), mask.float() if masked else None, enable_gqa=True
    )
    tolerance = 1e-5 if dtype == torch.float32 else 0.04
    torch.testing.assert_close(kernels.attend(q, k, v, mask).float(), exact, atol=tolerance, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("backbone", BACKBONES)
@torch.no_grad()
def test_a_deployed_cell_computes_what_the_stock_layers_do(backbone, precision, device):
    stock = tiny_model("ki", "bin", backbone)
    for name, parameter in stock.backbone.text.named_parameters():
        if "norm" in name:  # They start as ones, which would hide a swap.
            parameter.add_(torch.randn_like(parameter) / 3)
        elif "self_attn" in name:
            parameter.mul_(10)
    hardware = Hardware.find(precision, device)
    fast = deploy(copy.deepcopy(stock), hardware)
    found = []
    for model, place in ((stock, "cpu"), (fast, device)):
        inputs, block = on(place, some_inputs()), smooth_chunks(2, 3, 32).to(place) / 20
        with model.hardware.autocast():
            first = model.backbone(model.prefix(inputs), block, torch.arange(3).to(place), True)
            steps = [model.backbone.extend(first.memory, block[:, :n]) for n in (1, 2)]
        draws = Noise([(0, 0), (0, 1)], place)
        found.append([first.suffix, *steps, model.predict(inputs, draws).chunks])
    for exact, got in zip(*found, strict=True):
        error = (got.cpu() - exact).norm() / exact.norm()
        assert error < (1e-4 if precision == "fp32" else 0.05)


@pytest.mark.parametrize("backbone", BACKBONES)
def test_a_frozen_backbones_shortcut_changes_no_gradient(backbone):
    model, found = tiny_model("ki", "bin", backbone), []
    for tune in ("frozen", "language"):
        model.backbone.config = model.backbone.config.replace(tune=tune)
        loss = model(some_inputs(), model.targets(smooth_chunks(2)), noise())["loss"].sum()
        trained = [*model.backbone.state_projection.parameters(), *model.objective.parameters()]
        found.append([loss, *torch.autograd.grad(loss, trained)])
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-3)


@torch.no_grad()
def test_the_tower_gives_the_same_in_parts_and_with_its_fused_gelu(monkeypatch):
    backbone = tiny_model("fm").backbone.requires_grad_(False)
    images = some_inputs().images[0]
    exact = backbone.encode_images(images)
    monkeypatch.setattr(smolvlm, "_PIXELS_IN_CACHE", backbone.config.image_size**2)
    torch.testing.assert_close(backbone.encode_images(images), exact)
    (hardware := Hardware.find("bf16", "cpu")).place(backbone)
    with hardware.autocast():
        assert (backbone.encode_images(images) - exact).norm() < 0.02 * exact.norm()


@pytest.mark.parametrize("device", [pytest.param("cpu", marks=pytest.mark.slow), DEVICES[1]])
@pytest.mark.parametrize("head", [None, "behavior-vla", "world-pilot"])
def test_a_compiled_expert_gives_the_same_actions_call_after_call(device, head):
    hardware, seen = Hardware.find("fp32", device), {"task": "go", STATE: np.ones(3, np.float32)}
    seen |= {IMAGES + name: np.full((32, 32, 3), 9, np.uint8) for name in CONTRACT.cameras}
    seen[EXECUTED_ACTIONS] = np.zeros((8, 2), np.float32)
    cells = (tiny_model("fm", head=head, compile=on) for on in (False, True))
    found = []
    for policy in (CellPolicy(deploy(cell, hardware)) for cell in cells):
        policy.prepare()
        policy.reset(ids := ["one", "two"])
        # A CUDA graph is recorded on one call, and replayed on the later ones.
        options = {"action_spec": CONTRACT.action, "episode_ids": ids}
        found.append([policy.act([seen] * 2, **options) for _ in range(4)])
    np.testing.assert_allclose(*found, atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize(
    ("objective", "codec"),
    [("fm", None), ("bar", "boat"), ({"name": "bar", "temperature": 1.0, "top_k": 50}, "oat")],
)
def test_replayed_graphs_give_the_same_bit_for_bit(objective, codec, backbone, device, monkeypatch):
    if device == "cpu":
        cpu_graphs.stand_in(monkeypatch)
    hardware = Hardware.find("bf16", device)
    plain, replayed = (deploy(tiny_model(objective, codec, backbone), hardware) for _ in range(2))
    replayed.objective.record_graphs()
    found = []
    for step, words in enumerate([("a", "long"), ("to",), ("left", "up"), ("go",), ("b", "side")]):
        inputs = on(device, some_inputs(words))
        inputs.state += step
        keys = [(step, row) for row in range(len(words))]
        found.append([vars(m.predict(inputs, Noise(keys, device))) for m in (plain, replayed)])
    for expected, got in found:  # Afterwards, so that a replay that overwrites a result shows.
        torch.testing.assert_close(got, expected, atol=0, rtol=0)


@pytest.mark.cuda
def test_pinned_loading_gives_the_same_rows(tmp_path):
    rows = torch.randn(64, 256)
    store_notes(tmp_path, iter([{"rows": rows}]), len(rows))
    (read,) = RowStore(tmp_path).read(np.arange(64)[::-1], pinned=True)
    assert read.is_pinned()
    assert read.to("cuda", non_blocking=True).cpu().equal(rows.flip(0))


@pytest.mark.sims
def test_quantization_is_declared_and_reported_apart(dataset, tmp_path):
    changes = {
        "cell": {"objective": "fm", "codec": "none"},
        "vary": {"cell.quantize": ["none", "int8"]},
    }
    file = write_study(tmp_path / "study.yaml", dataset, **changes)
    # Kept out of the main environment, where it would slow down every import of transformers.
    install = [find_uv_bin(), "pip", "install", "-q", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", tmp_path / "extra", "torchao==0.18.0"], check=True)
    env = {"PYTHONPATH": f"{tmp_path / 'extra'}:{SUPPORT}"}
    command("praxis-vla", "run", file, "--out", tmp_path / "out", env=env)
    results = json.loads((tmp_path / "out/results.json").read_text())
    plain, rounded = results["cells"]
    assert rounded["name"] == "fm-smolvlm-int8" and rounded["policies"][0].startswith(
        "fm-smolvlm-int8@"
    )
    assert [stage["kind"] for stage in results["stages"]].count("train") == 1
    typical, largest = rounded["training"][0]["quality"].values()
    assert 0 < typical < largest < 0.1 and not plain["training"][0]["quality"]


def test_threads_that_spin_briefly_train_the_same_weights(dataset, tmp_path, monkeypatch):
    monkeypatch.delenv("GOMP_SPINCOUNT", raising=False)
    file, weights = write_study(tmp_path / "study.yaml", dataset), set()
    for spins, own in {"1000": {}, "300000": {"GOMP_SPINCOUNT": "300000"}}.items():
        env = {"OMP_NUM_THREADS": "2", "OMP_DISPLAY_ENV": "verbose", **own}
        process = start("praxis-vla", "train", file, "--out", tmp_path / spins, env=env)
        assert f"GOMP_SPINCOUNT = '{spins}'" in process.communicate()[1]
        (stored,) = tmp_path.glob(f"{spins}/cells/*/seed-0/checkpoint/cell.safetensors")
        weights.add(stored.read_bytes())
    assert len(weights) == 1
