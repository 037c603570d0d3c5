"""Read a LeRobot dataset's tables, in the v3 or the v2.1 layout, and open no picture.

LeRobot's own library reads only v3, and takes seconds to import.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from praxis_contracts.errors import PraxisError, choose, describe, unknown
from praxis_vla import hub
from praxis_vla.data.config import Source

SIDECAR = "meta/praxis.json"
"""Written by `collect`: the benchmark's contract, for which LeRobot's format has no place."""


@dataclass
class Recording:
    """One episode."""

    index: int
    file: Path
    first_row: int
    actions: np.ndarray
    states: np.ndarray
    tasks: np.ndarray
    timestamps: np.ndarray
    videos: dict[str, tuple[Path, float]]
    """For each camera that is stored as video: its file, and the time at which it starts."""


class LeRobotFiles:
    def __init__(self, source: Source) -> None:
        self.source, self.root = source, Path(source.path)
        if not self.root.is_dir():
            self.root = hub.snapshot(source.path, source.revision, kind="dataset")
        if not (self.root / "meta" / "info.json").is_file():
            raise PraxisError(f"{self.root} has no meta/info.json. Name a LeRobot dataset's root.")
        try:
            self._read_meta()
            self.recordings = list(self._read_recordings())
        except (OSError, ValueError, KeyError, TypeError, IndexError, pa.ArrowException) as error:
            raise PraxisError(
                f"the dataset {source.path} is damaged ({describe(error)}). Get it anew."
            ) from error

    def refuse(self, episode: int, problem: str) -> PraxisError:
        return PraxisError(
            f"the dataset {self.source.path}, episode {episode}: {problem}. Repair it, or list "
            "the good ones under the dataset's `episodes`."
        )

    def _read_meta(self) -> None:
        meta = self.root / "meta"
        self.info = json.loads((meta / "info.json").read_bytes())
        version, features = str(self.info["codebase_version"]), self.info["features"]
        if version.startswith("v3."):
            tasks = pq.read_table(meta / "tasks.parquet")
            text = next(
                name for name in ("task", "__index_level_0__") if name in tasks.column_names
            )
            pairs = zip(tasks["task_index"].to_pylist(), tasks[text].to_pylist(), strict=True)
            self.instructions: dict[int, str] = dict(pairs)
            episodes = []
            for path in sorted(meta.glob("episodes/*/*.parquet")):
                columns = [n for n in pq.read_schema(path).names if not n.startswith("stats/")]
                episodes += pq.read_table(path, columns=columns).to_pylist()
        elif version.startswith("v2."):
            self.instructions = {t["task_index"]: t["task"] for t in _lines(meta / "tasks.jsonl")}
            episodes = _lines(meta / "episodes.jsonl")
        else:
            raise PraxisError(
                f"{self.root} is LeRobot {version}; Praxis reads v2.0 to v3. Convert it."
            )
        self._episodes = {episode["episode_index"]: episode for episode in episodes}
        self._numbers = (
            []
            if self.source.video_only
            else [
                self._key(self.source.action_key, ("action", "actions"), "action_key"),
                self._key(self.source.state_key, ("observation.state", "state"), "state_key"),
            ]
        )
        keys = [key for key, about in features.items() if about["dtype"] in ("image", "video")]
        short = {key.removeprefix("observation.").removeprefix("images."): key for key in keys}
        self.cameras = short
        """From each camera's name in the contract to its key in the dataset."""
        if (renames := self.source.cameras) is not None:
            known = short | {key: key for key in keys}
            self.cameras = {
                new: known[choose("camera", old, known)] for old, new in renames.items()
            }
            if len(self.cameras) < len(renames):
                raise PraxisError(f"`cameras` gives two cameras one name: {renames}.")

    def _key(self, given: str | None, usual: tuple[str, ...], setting: str) -> str:
        features = self.info["features"]
        if found := next((key for key in ([given] if given else usual) if key in features), None):
            return found
        problem = unknown("feature", given or usual[0], features)
        raise PraxisError(f"the dataset {self.source.path}: {problem} Name it with `{setting}`.")

    def size(self, camera: str) -> tuple[int, int]:
        shape = self.info["features"][self.cameras[camera]]["shape"]
        return tuple(shape[1:] if shape[0] in (1, 3) and shape[2] > 4 else shape[:2])

    def _selected(self) -> set[int]:
        if absent := set(self.source.episodes) - set(self._episodes):
            raise PraxisError(
                f"the dataset {self.source.path} has no episode {min(absent)}. Its "
                f"{len(self._episodes)} episodes are numbered from 0."
            )
        chosen = set(self.source.episodes or self._episodes)
        if self.source.tasks:
            tasks = {choose("task", t, self.instructions.values()) for t in self.source.tasks}
            chosen = {index for index in chosen if tasks & set(self._episodes[index]["tasks"])}
        if not chosen:
            raise PraxisError(f"no episode of {self.source.path} is selected. Widen the selection.")
        return chosen

    def _read_recordings(self) -> Iterator[Recording]:
        """Episodes are found in the data itself, since published indexes have been wrong."""
        wanted, seen = self._selected(), set()
        columns = [*self._numbers, "task_index", "timestamp", "frame_index"]
        for path in sorted(self.root.glob("data/**/*.parquet")):
            file = pq.ParquetFile(path)
            owners = file.read(["episode_index"])["episode_index"].to_numpy()
            if not wanted & set(np.unique(owners)):
                continue
            table = file.read([name for name in columns if name in file.schema_arrow.names])
            starts = np.flatnonzero(np.diff(owners, prepend=-1))
            for start, end in zip(starts, [*starts[1:], len(owners)], strict=True):
                if (index := int(owners[start])) not in wanted:
                    continue
                if index in seen:
                    raise self.refuse(index, "it is stored twice")
                seen.add(index)
                needed = [*columns, *(k for k in self.cameras.values() if not self._is_video(k))]
                if lacking := [name for name in needed if name not in file.schema_arrow.names]:
                    raise self.refuse(index, f"{path.name} lacks {lacking[0]!r}")
                yield self._recording(index, path, int(start), table.slice(start, end - start))
        if wanted - seen:
            raise self.refuse(min(wanted - seen), "its data file is missing")

    def _recording(self, index: int, path: Path, start: int, rows: pa.Table) -> Recording:
        length = self._episodes[index]["length"]
        if not np.array_equal(rows["frame_index"].to_numpy(), np.arange(length)):
            raise self.refuse(index, f"its {len(rows)} rows are not its {length} frames in order")
        tasks = rows["task_index"].to_numpy()
        if lacking := set(np.unique(tasks).tolist()) - set(self.instructions):
            raise self.refuse(index, f"its task {min(lacking)} has no instruction")
        blank = [np.zeros((length, 1), np.float32)] * 2
        actions, states = [self._vectors(index, rows, key) for key in self._numbers] or blank
        videos = {
            key: self._video(index, key) for key in self.cameras.values() if self._is_video(key)
        }
        timestamps = rows["timestamp"].to_numpy()
        return Recording(index, path, start, actions, states, tasks, timestamps, videos)

    def _vectors(self, index: int, rows: pa.Table, key: str) -> np.ndarray:
        column, size = rows[key], int(np.prod(self.info["features"][key]["shape"]))
        if pa.types.is_nested(column.type):
            if column.null_count or (pc.list_value_length(column).to_numpy() != size).any():
                raise self.refuse(index, f"{key!r} does not have {size} values in every frame")
            column = pc.list_flatten(column)
        values = column.to_numpy().astype(np.float32).reshape(len(rows), size)
        if not np.isfinite(values).all():
            frame, dim = np.argwhere(~np.isfinite(values))[0]
            bad = "NaN" if np.isnan(values[frame, dim]) else "infinite"
            raise self.refuse(index, f"dimension {dim} of {key!r} is {bad} in frame {frame}")
        return values

    def _is_video(self, key: str) -> bool:
        return self.info["features"][key]["dtype"] == "video"

    def _video(self, index: int, key: str) -> tuple[Path, float]:
        own = {name.removeprefix(f"videos/{key}/"): v for name, v in self._episodes[index].items()}
        own["episode_chunk"] = index // self.info["chunks_size"]
        try:
            path = self.root / self.info["video_path"].format(video_key=key, **own)
        except (KeyError, TypeError):
            raise self.refuse(index, f"it has no video from the camera {key!r}") from None
        if not path.is_file():
            raise self.refuse(index, f"its video {path} is missing")
        return path, own.get("from_timestamp", 0.0)


def _lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
