"""Tiny cells and studies."""

import json

import torch

from praxis_contracts import ActionSpec, Contract
from praxis_vla import Cell
from praxis_vla.model import Inputs, Model
from praxis_vla.noise import Noise

CONTRACT = Contract({"a": (32, 32), "b": (32, 32)}, 3, ActionSpec([2]))
BACKBONES = ("smolvlm", "qwen3-vl", "paligemma2")
CODECS = ("bin", "fast", "quest", "acodec", "oat", "boat")


def smooth_chunks(count, horizon=8, dim=2, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.tanh(torch.randn(count, horizon, dim, generator=generator).cumsum(1) / 3)


def tiny_model(objective, codec=None, backbone="smolvlm", **settings):
    torch.manual_seed(0)
    model = Model(Cell(objective, codec, backbone, horizon=8, **settings).smoke(), CONTRACT)
    if model.codec:
        model.codec.requires_grad_(True).fit(smooth_chunks(64))
        model.codec.requires_grad_(False)
    if hasattr(model.advisor, "bank"):
        model.advisor.bank, model.advisor.labels = torch.randn(12, 16), torch.arange(12) // 2
    return model.eval()


def some_inputs(instructions=("go", "take the long way round")):
    generator, count = torch.Generator().manual_seed(1), len(instructions)
    images = torch.randint(256, (2, count, 32, 32, 3), dtype=torch.uint8, generator=generator)
    return Inputs(instructions, torch.randn(count, 3, generator=generator), list(images))


def noise(count=2, step=0):
    return Noise([(step, row) for row in range(count)])


def write_study(path, dataset, **changes):
    """On a toy dataset and environment, with a tiny backbone. JSON is YAML too."""
    study = {
        "name": "toy",
        "data": {"dataset": str(dataset), "validation": 0.25},
        "cell": {
            "objective": "bar",
            "codec": "bin",
            "backbone": {"name": "smolvlm", "model": "tiny", "image_size": 64},
            "horizon": 4,
        },
        "train": {"steps": 6, "batch_size": 4, "learning_rate": 1e-3, "precision": "fp32"},
        "eval": {"benchmark": "gym:toy_envs:Seen-v0", "episodes": 2, "max_steps": 6, "workers": 1},
    }
    for key, value in changes.items():
        both = isinstance(study.get(key), dict) and isinstance(value, dict)
        study[key] = study[key] | value if both else value
    path.write_text(json.dumps(study, indent=1))
    return path
