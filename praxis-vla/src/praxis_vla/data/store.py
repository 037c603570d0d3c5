"""Rows of equal shape on disk: decoded pictures, a frozen tower's features, or notes."""

import itertools
import math
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from praxis_contracts import PraxisError
from praxis_contracts.progress import track
from praxis_contracts.storage import read_json, write_json
from praxis_vla.backbones import Backbone
from praxis_vla.data.corpus import Corpus
from praxis_vla.dino import Dino
from praxis_vla.hardware import Hardware
from praxis_vla.model import encode_cameras

_VERSION = 1
_ABOUT = "rows.json"


class RowStore:
    """Rows are read and not mapped, so that a process's memory does not grow with the file."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        about = read_json(folder / _ABOUT, _VERSION)
        self.kind: str = about["kind"]
        self._parts = [(getattr(torch, dtype), shape) for dtype, shape in about["parts"]]
        self.shapes = [tuple(shape) for _, shape in self._parts]
        self.names: list[str] = about["names"]

    def read(self, rows: np.ndarray, *, pinned: bool = False) -> list[Tensor]:
        parts = []
        for number, (dtype, shape) in enumerate(self._parts):
            part = torch.empty(len(rows), *shape, dtype=dtype, pin_memory=pinned)
            with (path := self._folder / f"{number}.rows").open("rb", buffering=0) as file:
                for row, target in zip(
                    rows, part.view(len(rows), -1).view(torch.uint8).numpy(), strict=True
                ):
                    file.seek(int(row) * target.nbytes)
                    if file.readinto(target) != target.nbytes:
                        raise PraxisError(f"{path} is cut short. Delete its folder to rebuild it.")
            parts.append(part)
        return parts

    def cut(self, batch: int) -> int:
        """After an interruption, keep whole batches of rows, and say how many rows that is."""
        sizes = {
            self._folder / f"{number}.rows": dtype.itemsize * math.prod(shape)
            for number, (dtype, shape) in enumerate(self._parts)
        }
        rows = min(path.stat().st_size // size for path, size in sizes.items()) // batch * batch
        for path, size in sizes.items():
            os.truncate(path, rows * size)
        return rows


def _write(
    folder: Path,
    kind: str,
    batches: Iterable[Sequence[Tensor]],
    total: int,
    names: Sequence[str] = (),
) -> None:
    """Add `total` rows."""
    for count, parts in enumerate(batches):
        if not count:
            needed = total * sum(part[0].nbytes for part in parts)
            if needed > (free := shutil.disk_usage(folder).free):
                raise PraxisError(
                    f"the cached {kind} need {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are "
                    f"free in {folder}. Use another --out, or a larger `data.stride`."
                )
            for number in range(len(parts)):
                (folder / f"{number}.rows").touch()
            layout = [(str(part.dtype).removeprefix("torch."), part.shape[1:]) for part in parts]
            write_json(folder / _ABOUT, _VERSION, {"kind": kind, "parts": layout, "names": names})
        for number, part in enumerate(parts):
            with (folder / f"{number}.rows").open("ab") as file:
                file.write(part.cpu().contiguous().view(torch.uint8).numpy().data)


def store_notes(folder: Path, batches: Iterator[Mapping[str, Tensor]], total: int) -> None:
    first = next(batches)
    parts = ([batch[name] for name in first] for batch in itertools.chain([first], batches))
    _write(folder, "notes", parts, total, list(first))


def _store_missing(
    corpus: Corpus,
    folder: Path,
    kind: str,
    size: int,
    convert: Callable[[list[Tensor]], list[Tensor]],
) -> None:
    """It resumes between batches, so that each row is rounded as it would have been."""
    done = RowStore(folder).cut(size) if (folder / _ABOUT).exists() else 0
    pictures = track(corpus.pictures(done), f"Caching {kind}", len(corpus.pictured), done)
    batches = (
        convert([torch.from_numpy(np.stack(camera)) for camera in zip(*rows, strict=True)])
        for rows in itertools.batched(pictures, size, strict=False)
    )
    _write(folder, kind, batches, len(corpus.pictured) - done)


def store_pictures(corpus: Corpus, folder: Path) -> None:
    _store_missing(corpus, folder, "pictures", 16, list)


@torch.no_grad()
def store_features(
    corpus: Corpus, backbone: Backbone | Dino, hardware: Hardware, folder: Path
) -> None:
    hardware.place(backbone.requires_grad_(False).eval())
    # A CPU is fastest while the activations fit its cache.
    pixels = 2**19 if hardware.device.type == "cpu" else 2**24
    size = max(pixels // (backbone.config.image_size**2 * len(corpus.contract.cameras)), 1)

    def encode(cameras: list[Tensor]) -> list[Tensor]:
        return [encode_cameras(backbone, [camera.to(hardware.device) for camera in cameras])]

    with hardware.autocast():
        _store_missing(corpus, folder, "features", min(size, 64), encode)
