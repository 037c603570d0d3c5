"""The state from which a training continues exactly. The newest whole one is kept."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

from praxis_contracts.storage import read_json, write_json
from praxis_vla.checkpoint import FORMAT_VERSION, save_model, write_tensors
from praxis_vla.model import Model
from praxis_vla.optimizer import Optimizer

LOG = "training.json"
_OPTIMIZER = "optimizer.safetensors"


def latest(folder: Path) -> Path | None:
    """It is a checkpoint too. Its log is written last, so one with a log is whole."""
    return max((log.parent for log in folder.glob(f"step-*/{LOG}")), default=None)


def save(
    folder: Path,
    model: Model,
    weights: Mapping[str, Tensor],
    moments: Mapping[str, Tensor],
    log: dict[str, Any],
) -> None:
    state = folder / f"step-{log['step']:09d}"
    save_model(model, weights, state)
    write_tensors(state / _OPTIMIZER, moments)
    write_json(state / LOG, FORMAT_VERSION, log)
    discard(folder, keep=state)


def restore(state: Path, optimizer: Optimizer) -> dict[str, Any]:
    """All but the weights, which load as any checkpoint's do."""
    optimizer.restore(load_file(state / _OPTIMIZER))
    return read_json(state / LOG, FORMAT_VERSION)


def discard(folder: Path, keep: Path | None = None) -> None:
    for state in folder.glob("step-*"):
        if state != keep:
            shutil.rmtree(state)
