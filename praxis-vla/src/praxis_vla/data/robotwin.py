"""Import RoboTwin's demonstrations: `data/episodeN.hdf5` beside `instructions/episodeN.json`."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

from praxis_contracts import Contract, PraxisError
from praxis_contracts.errors import describe
from praxis_contracts.progress import track
from praxis_vla.data.writer import Demonstration, write_dataset

_POSES = [f"endpose/{side}_{part}" for side in ("left", "right") for part in ("endpose", "gripper")]


def import_robotwin(folders: Sequence[Path], out: Path, contract: Contract, *, video: bool) -> None:
    found: set[Path] = set()
    for folder in folders:
        if not (own := set(folder.resolve().rglob("episode*.hdf5", case_sensitive=False))):
            raise PraxisError(f"{folder} holds no episodeN.hdf5. Unzip RoboTwin's data there.")
        found |= own
    files = sorted(found, key=lambda path: (path.parent, _number(path)))
    for path in files:  # All that can be refused, before hours of encoding.
        _read(path, contract)
    demonstrations = (_read(path, contract) for path in track(files, "Importing", len(files)))
    about = {"episodes": ["/".join(path.parts[-4:]) for path in files]}
    write_dataset(out, contract, demonstrations, about, video=video)


def _number(path: Path) -> int:
    return int(re.sub(r"\D", "", path.stem) or 0)


def _read(path: Path, contract: Contract) -> Demonstration:
    """Upstream stores states alone, and the action is the next one."""
    poses = "-ee-" in contract.action.convention
    try:
        with h5py.File(path) as file:
            if "data_format_version" in file:
                raise ValueError("it is in the XPolicyLab layout, which Praxis does not read")
            states = np.column_stack(
                [file[k] for k in (_POSES if poses else ["joint_action/vector"])]
            )
            lengths = {len(file[f"observation/{camera}/rgb"]) for camera in contract.cameras}
        if states.shape[1] != contract.state_dim:
            raise ValueError(f"its robot has {states.shape[1]} values, and aloha-agilex has others")
        if len(states) < 2 or lengths != {len(states)} or not np.isfinite(states).all():
            raise ValueError("its states are not finite, or not as many as its pictures")
        listed = path.parent.with_name("instructions") / f"{path.stem}.json"
        sentences = json.loads(listed.read_bytes())["seen"]  # The unseen ones are for the test.
        instruction = sentences[np.random.default_rng(_number(path)).integers(len(sentences))]
    except (OSError, KeyError, ValueError) as error:
        raise _refuse(path, error) from error
    return Demonstration(instruction, _frames(path, contract), states, states[1:])


def _frames(path: Path, contract: Contract) -> Iterator[dict[str, np.ndarray]]:
    with h5py.File(path) as file:
        for row in zip(*(file[f"observation/{c}/rgb"] for c in contract.cameras), strict=True):
            try:
                pictures = [Image.open(io.BytesIO(jpeg)).convert("RGB") for jpeg in row]
            except OSError as error:
                raise _refuse(path, error) from error
            # It hands RGB to OpenCV, which takes it for BGR, so the JPEG has red and blue swapped.
            yield {
                camera: np.asarray(picture.resize(size[::-1]))[..., ::-1].copy()
                for (camera, size), picture in zip(contract.cameras.items(), pictures, strict=True)
            }


def _refuse(path: Path, error: Exception) -> PraxisError:
    return PraxisError(f"cannot import {path} ({describe(error)}). Get it anew, or move it away.")
