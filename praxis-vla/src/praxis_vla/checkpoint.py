"""Cells and codecs on disk: a JSON and a safetensors file each, loaded strictly or not at all."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from praxis_contracts import Contract, PraxisError
from praxis_contracts.fingerprints import files_fingerprint
from praxis_contracts.storage import atomic, read_json, write_json
from praxis_vla.axis import as_mapping
from praxis_vla.cell import AXES, CellConfig
from praxis_vla.codecs import CODECS, Codec
from praxis_vla.hub import locate
from praxis_vla.model import Model
from praxis_vla.normalization import Normalizer
from praxis_vla.settings import Acts, parse

FORMAT_VERSION = 1


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    with atomic(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode  # safetensors would make it unreadable for colleagues.
        try:
            save_file({k: v.detach().cpu().contiguous() for k, v in tensors.items()}, temporary)
        except Exception as error:
            raise PraxisError(f"cannot write {path}: {error}") from error
        temporary.chmod(mode)


def _save(folder: Path, kind: str, tensors: Mapping[str, Tensor], about: Mapping[str, Any]) -> None:
    write_tensors(weights := folder / f"{kind}.safetensors", tensors)
    digest = files_fingerprint(folder, [weights])
    write_json(folder / f"{kind}.json", FORMAT_VERSION, {**about, "weights": digest})


def read_about(folder: Path, kind: str = "cell") -> dict[str, Any]:
    about = read_json(folder / f"{kind}.json", FORMAT_VERSION)
    needed = {"cell": ("contract", "sources", "precision"), "codec": ("horizon", "dim")}[kind]
    if lacking := [key for key in (kind, "weights", *needed) if key not in about]:
        raise PraxisError(f"{folder / kind}.json is damaged: it lacks {lacking}. Restore it.")
    return about


def _read_tensors(folder: Path, kind: str, about: Mapping[str, Any]) -> dict[str, Tensor]:
    weights = folder / f"{kind}.safetensors"
    if not weights.is_file() or files_fingerprint(folder, [weights]) != about["weights"]:
        raise PraxisError(
            f"{weights} is missing or damaged: it is not the file that {kind}.json describes. "
            "Copy it again."
        )
    return load_file(weights)


def _fill(module: nn.Module, wanted: set[str], tensors: dict[str, Tensor], folder: Path) -> None:
    try:
        if odd := sorted(wanted ^ set(tensors)):
            raise RuntimeError(f"{len(odd)} tensors are missing or extra, such as {odd[0]}")
        module.load_state_dict(tensors, strict=False)
    except RuntimeError as error:
        raise PraxisError(f"the weights in {folder} do not fit their settings: {error}") from error


def save_model(model: Model, tensors: Mapping[str, Tensor], folder: Path, **notes: Any) -> None:
    """`tensors` is its `stored_state`."""
    about = {
        "cell": model.cell.dump(),
        "contract": model.contract.to_dict(),
        "sources": model.sources,
        "precision": model.hardware.precision,
    }
    _save(folder, "cell", tensors, about | notes)


def restore_model(model: Model, folder: Path) -> None:
    tensors = _read_tensors(folder, "cell", read_about(folder))
    _fill(model, set(model.stored_state()), tensors, folder)


def adopt_backbone(model: Model, folder: Path) -> None:
    """From a checkpoint of another cell on the same backbone."""
    tensors = _read_tensors(folder, "cell", read_about(folder))
    wanted = {key for key in model.stored_state() if key.startswith("backbone.")}
    _fill(model, wanted, {k: v for k, v in tensors.items() if k.startswith("backbone.")}, folder)


def load_model(folder: Path, **inference: Any) -> Model:
    """`inference` changes settings that act only at inference, as in `codec={"stop_after": 2}`."""
    about = read_about(folder)
    tensors = _read_tensors(folder, "cell", about)
    stored = parse(CellConfig, about["cell"])
    changed = {
        key: {**as_mapping(about["cell"].get(key) or {}), **value} if key in AXES else value
        for key, value in inference.items()
    }
    cell = parse(CellConfig, about["cell"] | changed)
    free = Acts.AT_INFERENCE, Acts.ON_NO_RESULT
    if cell.dump(*free) != stored.dump(*free):
        raise PraxisError(f"{inference} changes how the cell is trained, so it cannot be set here.")
    with torch.random.fork_rng([]):
        model = Model(cell, Contract.from_dict(about["contract"]), about["sources"])
    _fill(model, set(model.stored_state()), tensors, folder)
    return model.eval()


def link_model(source: Path, folder: Path, cell: CellConfig) -> None:
    """The same weights, with `cell`'s inference settings."""
    try:
        os.link(source / "cell.safetensors", folder / "cell.safetensors")
    except OSError:  # Some file systems have no links.
        shutil.copy(source / "cell.safetensors", folder)
    write_json(folder / "cell.json", FORMAT_VERSION, read_about(source) | {"cell": cell.dump()})


def save_codec(codec: Codec, actions: Normalizer, folder: Path) -> None:
    both = nn.ModuleDict({"codec": codec, "actions": actions})
    about = {"codec": codec.config.dump(), "horizon": codec.horizon, "dim": codec.dim}
    _save(folder, "codec", both.state_dict(), about)


def load_codec(folder: Path | str) -> tuple[Codec, Normalizer]:
    """A fitted codec, and the scaling that its chunks have had."""
    about = read_about(folder := locate(folder), "codec")
    config = CODECS.parse(about["codec"])
    codec = CODECS.load(config.name)(config, about["horizon"], about["dim"])
    both = nn.ModuleDict({"codec": codec, "actions": (actions := Normalizer(about["dim"]))})
    _fill(both, set(both.state_dict()), _read_tensors(folder, "codec", about), folder)
    return codec.requires_grad_(False).eval(), actions
