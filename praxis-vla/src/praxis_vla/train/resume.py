"""The state from which a training continues exactly. The newest whole one is kept."""

import shutil
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from praxis_contracts.storage import read_json, write_json
from praxis_vla.checkpoint import FORMAT_VERSION, restore_model, save_model, write_tensors
from praxis_vla.model import Model
from praxis_vla.optimizer import Optimizer

LOG = "training.json"


def latest(folder: Path) -> Path | None:
    """It is a checkpoint too. Its log is written last, so one with a log is whole."""
    return max((log.parent for log in folder.glob(f"step-*/{LOG}")), default=None)


def save(folder: Path, model: Model, optimizer: Optimizer, log: dict[str, Any]) -> None:
    state = folder / f"step-{log['step']:09d}"
    save_model(model, state)
    write_tensors(state / "optimizer.safetensors", optimizer.tensors())
    write_json(state / LOG, FORMAT_VERSION, log)
    discard(folder, keep=state)


def restore(state: Path, model: Model, optimizer: Optimizer) -> dict[str, Any]:
    restore_model(model, state)
    optimizer.restore(load_file(state / "optimizer.safetensors"))
    return read_json(state / LOG, FORMAT_VERSION)


def discard(folder: Path, keep: Path | None = None) -> None:
    for state in folder.glob("step-*"):
        if state != keep:
            shutil.rmtree(state)
