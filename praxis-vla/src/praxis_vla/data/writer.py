"""Write a LeRobot dataset with LeRobot's own library, whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from praxis_contracts import IMAGES, STATE, Contract
from praxis_contracts.storage import atomic_folder, write_json
from praxis_vla.data.corpus import SIDECAR_VERSION
from praxis_vla.data.lerobot import SIDECAR

_FPS_WITHOUT_A_RATE = 30


class Demonstration(NamedTuple):
    """Frame and state t are what was seen before action t. Any after the last are left out."""

    instruction: str
    frames: Iterable[Mapping[str, np.ndarray]]
    states: np.ndarray
    actions: np.ndarray


def write_dataset(
    folder: Path,
    contract: Contract,
    demonstrations: Iterable[Demonstration],
    about: Mapping[str, Any],
    *,
    video: bool,
) -> None:
    os.environ.setdefault("SVT_LOG", "1")  # The video encoder would print its settings each time.
    import datasets
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    datasets.disable_progress_bars()
    fps, features = round(contract.rate_hz or _FPS_WITHOUT_A_RATE), _features(contract, video)
    with atomic_folder(folder) as root:
        dataset = LeRobotDataset.create(
            "local/dataset", fps, features, root, use_videos=video, video_backend="pyav"
        )
        try:
            for instruction, frames, states, actions in demonstrations:
                for action, state, images in zip(actions, states, frames, strict=False):
                    frame = {IMAGES + name: image for name, image in images.items()}
                    frame |= {STATE: state.astype(np.float32), "action": action.astype(np.float32)}
                    dataset.add_frame(frame | {"task": instruction})
                dataset.save_episode(parallel_encoding=False)
        finally:
            dataset.finalize()
        write_json(root / SIDECAR, SIDECAR_VERSION, {"contract": contract.to_dict(), **about})
        shutil.rmtree(root / "images", ignore_errors=True)  # The library's emptied scratch folders.


def _features(contract: Contract, video: bool) -> dict[str, Any]:
    action = contract.action
    features: dict[str, Any] = {
        STATE: {"dtype": "float32", "shape": (contract.state_dim,), "names": None},
        "action": {"dtype": "float32", "shape": action.shape, "names": list(action.names)},
    }
    for camera, size in contract.cameras.items():
        features[IMAGES + camera] = {
            "dtype": "video" if video else "image",
            "shape": (*size, 3),
            "names": ["height", "width", "channels"],
        }
    return features
