"""Each stage's output is stored under the hash of its inputs, and is computed once."""

import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from praxis_contracts.errors import PraxisError
from praxis_contracts.fingerprints import fingerprint
from praxis_contracts.storage import read_json, write_json

_VERSION = 1
_DONE = "stage.json"


@dataclass(frozen=True)
class Stage:
    kind: str
    folder: Path
    seconds: float
    reused: bool

    def describe(self) -> dict[str, Any]:
        name = self.folder.name
        return {"kind": self.kind, "name": name, "seconds": self.seconds, "reused": self.reused}


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._failed: dict[Path, Exception] = {}
        self.stages: dict[Path, Stage] = {}
        """Those that this process has asked for."""

    def get(
        self,
        kind: str,
        inputs: Mapping[str, Any],
        build: Callable[[Path], object],
        *,
        resumes: bool = False,
    ) -> Path:
        """The stage's folder. `build` fills it; if it `resumes`, it finds there what it left."""
        folder = self.folder / f"{kind}-{fingerprint(inputs)}"
        if folder in self._failed:  # Other cells need it too, and it would only fail again.
            raise self._failed[folder]
        if folder not in self.stages:
            try:
                self.stages[folder] = self._ensure(kind, folder, inputs, build, resumes)
            except PraxisError as error:
                self._failed[folder] = error
                raise
        return folder

    def _ensure(
        self,
        kind: str,
        folder: Path,
        inputs: Mapping[str, Any],
        build: Callable[[Path], object],
        resumes: bool,
    ) -> Stage:
        (locks := self.folder / ".locks").mkdir(parents=True, exist_ok=True)
        with FileLock(locks / folder.name):
            if (folder / _DONE).exists():
                return Stage(kind, folder, read_json(folder / _DONE, _VERSION)["seconds"], True)
            if not resumes and folder.exists():
                shutil.rmtree(folder)
            folder.mkdir(exist_ok=True)
            started = time.perf_counter()
            build(folder)
            seconds = time.perf_counter() - started
            write_json(folder / _DONE, _VERSION, {"seconds": seconds, "inputs": inputs})
        return Stage(kind, folder, seconds, False)
