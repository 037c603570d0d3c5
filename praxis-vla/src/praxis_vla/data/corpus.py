"""All of a study's demonstrations as one table of frames. Pictures stay on disk."""

import functools
import hashlib
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from praxis_contracts import ActionSpec, Contract, PraxisError
from praxis_contracts.fingerprints import files_fingerprint, fingerprint
from praxis_contracts.storage import read_json
from praxis_vla.data.config import DataConfig, Source
from praxis_vla.data.lerobot import SIDECAR, LeRobotFiles
from praxis_vla.data.pictures import read_camera

SIDECAR_VERSION = 1
_SMOKE_FRAMES = 16


class Corpus:
    def __init__(self, config: DataConfig, sources: Sequence[Source], smoke: bool = False) -> None:
        self.config = config
        self.files = [LeRobotFiles(source) for source in sources]
        self.contract = _shared_contract(self.files)
        self.episodes = [(files, each) for files in self.files for each in files.recordings]
        self.actions = np.concatenate([each.actions for _, each in self.episodes])
        self.states = np.concatenate([each.states for _, each in self.episodes])
        self.instructions = sorted({t for files in self.files for t in files.instructions.values()})
        number = {text: i for i, text in enumerate(self.instructions)}
        self.tasks = np.array(
            [
                number[files.instructions[t]]
                for files, each in self.episodes
                for t in each.tasks.tolist()
            ],
            np.int32,
        )
        lengths = [len(each.actions) for _, each in self.episodes]
        self.bounds = np.cumsum([0, *lengths])
        """Episode e holds the rows from bounds[e] up to bounds[e + 1]."""
        self.episode_of = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        frames = np.arange(self.bounds[-1]) - self.bounds[self.episode_of]
        self.pictured = np.flatnonzero(frames % config.stride == 0)[
            : _SMOKE_FRAMES if smoke else None
        ]
        """The rows at which a chunk may start."""
        self.held_out = self._hold_out() & (not smoke)

    def _hold_out(self) -> np.ndarray:
        """Whole episodes, spread evenly over the tasks, and the same for every cell and seed."""
        count = len(self.episodes)
        shuffled = np.random.RandomState(0).permutation(count)
        order = shuffled[np.argsort(self.tasks[self.bounds[:-1]][shuffled], kind="stable")]
        held = np.zeros(count, bool)
        held[order] = np.diff(np.floor(np.arange(count + 1) * self.config.validation + 0.499)) > 0
        return held

    @property
    def training_rows(self) -> np.ndarray:
        return np.flatnonzero(~self.held_out[self.episode_of])

    def starts(self, rows: np.ndarray, horizon: int, *, held_out: bool = False) -> np.ndarray:
        """Those of `rows` at which a chunk of this split starts."""
        episodes = self.episode_of[rows]
        keep = self.held_out[episodes] == held_out
        if self.config.tail == "drop":
            keep &= rows + horizon <= self.bounds[episodes + 1]
        if not held_out and not keep.any():
            raise PraxisError(
                f"no episode has {horizon} steps. Shorten `horizon`, or use `tail: repeat`."
            )
        return rows[keep]

    def chunks(self, rows: np.ndarray, horizon: int) -> np.ndarray:
        """(B, H, D), which never run into the next episode."""
        last = self.bounds[self.episode_of[rows] + 1] - 1
        return self.actions[np.minimum(rows[:, None] + np.arange(horizon), last[:, None])]

    def pictures(self, skip: int = 0) -> Iterator[tuple[np.ndarray, ...]]:
        """Each camera's picture for each pictured row but the first `skip`."""
        pictured = self.pictured[skip:]
        return zip(*(self._camera(name, pictured) for name in self.contract.cameras), strict=True)

    def _camera(self, camera: str, pictured: np.ndarray) -> Iterator[np.ndarray]:
        height, width = self.contract.cameras[camera]
        splits = np.split(pictured, np.searchsorted(pictured, self.bounds[1:-1]))
        wanted = [
            (files, each, rows - start)
            for (files, each), rows, start in zip(self.episodes, splits, self.bounds, strict=False)
            if len(rows)
        ]
        for files, own in itertools.groupby(wanted, key=lambda item: item[0]):
            for picture in read_camera(files, camera, [item[1:] for item in own]):
                if picture.shape[:2] != (height, width):  # Datasets of several sizes are mixed.
                    picture = np.asarray(Image.fromarray(picture).resize((width, height)))
                yield picture

    @functools.cached_property
    def table_content(self) -> str:
        """A hash of all but the pictures, with the split."""
        digest = hashlib.sha256()
        for array in (self.actions, self.states, self.tasks, self.bounds, self.held_out):
            digest.update(np.ascontiguousarray(array))
        return fingerprint([digest.hexdigest(), self.instructions])

    @functools.cached_property
    def picture_content(self) -> str:
        """A hash of what `pictures` reads."""
        parts = [hashlib.sha256(self.pictured).hexdigest(), self.contract.to_dict()["cameras"]]
        for files in self.files:
            places = [
                (each.index, [(str(p.relative_to(files.root)), t) for p, t in each.videos.values()])
                for each in files.recordings
            ]
            paths = {each.file for each in files.recordings}
            paths |= {path for each in files.recordings for path, _ in each.videos.values()}
            paths |= {path for path in files.root.glob("images/**/*") if path.is_file()}
            parts.append([files_fingerprint(files.root, paths), places, files.cameras])
        return fingerprint([parts, list(self.contract.cameras)])


def _contract(files: LeRobotFiles) -> Contract:
    source, first = files.source, files.recordings[0]
    convention, rate = source.convention, source.rate_hz
    if (files.root / SIDECAR).exists():
        recorded = read_json(files.root / SIDECAR, SIDECAR_VERSION)["contract"]
        convention, rate = (
            convention or recorded["action"]["convention"],
            rate or recorded["rate_hz"],
        )
    action = ActionSpec(first.actions.shape[1:], convention=convention or "unspecified")
    cameras = {camera: files.size(camera) for camera in sorted(files.cameras)}
    return Contract(cameras, first.states.shape[1], action, rate)


def _shared_contract(datasets: Sequence[LeRobotFiles]) -> Contract:
    def meaning(contract: Contract) -> dict[str, object]:
        return {
            "cameras": list(contract.cameras),
            "state size": contract.state_dim,
            "action size": contract.action.dim,
            "convention": contract.action.convention,
            "rate_hz": contract.rate_hz,
        }

    first, *others = map(_contract, datasets)
    for files, other in zip(datasets[1:], others, strict=True):
        for name, value in meaning(other).items():
            if value != meaning(first)[name]:
                raise PraxisError(
                    f"{datasets[0].source.path} has the {name} {meaning(first)[name]}, and "
                    f"{files.source.path} has {value}. Mixed datasets must agree; each takes "
                    "`cameras`, `convention` and `rate_hz`."
                )
    return first
