"""Decode a dataset's pictures once, in the order in which they are stored."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from praxis_contracts.errors import describe
from praxis_vla.data.lerobot import LeRobotFiles, Recording


def read_camera(
    files: LeRobotFiles, camera: str, wanted: Iterable[tuple[Recording, np.ndarray]]
) -> Iterator[np.ndarray]:
    """uint8 RGB for the given frames of each recording."""
    key, column = files.cameras[camera], None
    for recording, frames in wanted:
        try:
            if key in recording.videos:
                path, start = recording.videos[key]
                times = start + recording.timestamps[frames].astype(np.float64)
                yield from _from_video(path, times, tolerance=0.5 / files.info["fps"])
                continue
            if column is None or column.path != recording.file:
                column = _Column(recording.file, key)
            for frame in frames:
                stored = column.take(recording.first_row + frame)
                if not stored:
                    raise ValueError(f"frame {frame} has no picture")
                source = (
                    io.BytesIO(stored["bytes"]) if stored["bytes"] else files.root / stored["path"]
                )
                yield np.asarray(Image.open(source).convert("RGB"))
        except (OSError, ValueError, IndexError, av.FFmpegError) as error:
            problem = f"the camera {key!r} cannot be read ({describe(error)})"
            raise files.refuse(recording.index, problem) from error


def _from_video(path: Path, times: np.ndarray, tolerance: float) -> Iterator[np.ndarray]:
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        stream.thread_type = "AUTO"
        assert stream.time_base is not None
        container.seek(int(times[0] / stream.time_base), stream=stream)
        decoded = container.decode(stream)
        for time in times:
            frame = next((frame for frame in decoded if frame.time > time - tolerance), None)
            if frame is None or frame.time > time + tolerance:
                raise ValueError(f"{path} has no frame at {time:.3f} s")
            yield frame.to_ndarray(format="rgb24")


class _Column:
    """Streams one column of a file, which may be larger than memory, from start to end."""

    def __init__(self, path: Path, key: str) -> None:
        self.path = path
        file = pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
        self._batches = file.iter_batches(32, columns=[key], use_threads=False)
        self._batch: Any = ()
        self._end = 0

    def take(self, row: int) -> Any:
        while row >= self._end:
            self._batch = next(self._batches).column(0)
            self._end += len(self._batch)
        return self._batch[int(row) - self._end].as_py()
