"""A run's folder. Statistics and reports read these records and nothing else."""

from __future__ import annotations

import contextlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from praxis_contracts.errors import PraxisError, unknown
from praxis_contracts.fingerprints import fingerprint
from praxis_contracts.storage import atomic, read_json, write_json
from praxis_eval.engine.rollout import Outcome
from praxis_eval.episodes import Episode
from praxis_eval.stats import clopper_pearson

FORMAT_VERSION = 1
_STATUSES = ("success", "failure", "error")

Record = dict[str, Any]


class Run:
    """What is stored in a run's folder, finished or not."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        self.info = read_json(self.folder / "run.json", FORMAT_VERSION)
        self.episodes: dict[str, Record] = {}
        """The latest record of each episode, by its id."""
        self._log = self.folder / "episodes.jsonl"
        lines = self._log.read_bytes().splitlines(keepends=True) if self._log.exists() else []
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    record = json.loads(line)
                    if record["status"] not in _STATUSES or record["task"] not in self.tasks:
                        raise ValueError("unknown status or task")
                    self.episodes[record["id"]] = record
            except (ValueError, KeyError, TypeError) as error:
                if number == len(lines) and not line.endswith(b"\n"):
                    break  # The process was killed while it wrote this line.
                raise PraxisError(
                    f"{self._log}, line {number}, is damaged ({error!r}). Delete that line, and "
                    "run the same command again to replay its episode."
                ) from error

    @property
    def tasks(self) -> Mapping[str, Any]:
        """Each task's `group`, `max_steps` and `instruction`."""
        return self.info["tasks"]

    def scored(self) -> list[Record]:
        """In the order of the plan, whatever the order in which they ended."""
        position = {task: i for i, task in enumerate(self.tasks)}
        records = [record for record in self.episodes.values() if record["status"] != "error"]
        return sorted(records, key=lambda record: (position[record["task"]], record["index"]))

    @property
    def complete(self) -> bool:
        return len(self.scored()) == len(self.tasks) * self.info["episodes"]

    @property
    def results(self) -> dict[str, Any]:
        by_task = defaultdict(list)
        for record in self.episodes.values():
            by_task[record["task"]].append(record["status"])
        groups = defaultdict(list)
        for task, about in self.tasks.items():
            if about["group"] is not None:
                groups[about["group"]].append(task)

        def summarize(tasks: Sequence[str]) -> dict[str, Any]:
            statuses = [status for task in tasks for status in by_task[task]]
            planned = len(tasks) * self.info["episodes"]
            successes, errors = statuses.count("success"), statuses.count("error")
            whole = len(statuses) == planned and not errors
            return {
                "episodes": len(statuses),
                "successes": successes,
                "errors": errors,
                "missing": planned - len(statuses),
                "success_rate": successes / planned if whole else None,
                "ci95": list(clopper_pearson(successes, planned)) if whole else None,
            }

        return {
            "complete": self.complete,
            "overall": summarize(list(self.tasks)),
            "per_task": {task: summarize([task]) for task in self.tasks},
            "per_group": {group: summarize(tasks) for group, tasks in groups.items()},
        }

    def find(self, task: str, index: int) -> str:
        """The id of a task's episode."""
        return next(k for k, r in self.episodes.items() if (r["task"], r["index"]) == (task, index))

    def episode(self, episode_id: str) -> Episode:
        if (record := self.episodes.get(episode_id)) is None:
            raise PraxisError(f"{self.folder}: {unknown('episode', episode_id, self.episodes)}")
        protocol = self.info["protocol"]["name"]
        fields = (record[name] for name in ("task", "index", "seed"))
        return Episode(self.info["benchmark"], protocol, *fields)

    def trace(self, episode_id: str, only: Sequence[str] | None = None) -> dict[str, np.ndarray]:
        self.episode(episode_id)
        if (record := self.episodes[episode_id])["status"] == "error":
            raise PraxisError(f"an error has no trace. It was: {record['error']}")
        path = self._trace_path(episode_id)
        try:
            with np.load(path) as arrays:
                return {k: arrays[k] for k in arrays.files if only is None or k in only}
        except Exception as error:
            raise PraxisError(f"{path} is missing or damaged ({error}). Restore it.") from error

    def _trace_path(self, episode_id: str) -> Path:
        return self.folder / "traces" / f"{fingerprint(episode_id)}.npz"

    def add(self, outcome: Outcome) -> None:
        """The trace first, so that every scored line has one."""
        episode = outcome.episode
        if outcome.trace:
            with atomic(self._trace_path(episode.id)) as temporary:
                np.savez(temporary, **outcome.trace)  # type: ignore[arg-type]
        kept = ("status", "steps", "error", "instruction", "execute", "clipped", "retried_after")
        record = {"id": episode.id, "task": episode.task, "index": episode.index}
        record |= {"seed": episode.seed} | {name: getattr(outcome, name) for name in kept}
        with self._log.open("ab") as log:
            log.write(json.dumps(record).encode() + b"\n")
            log.flush()
            os.fsync(log.fileno())
        self.episodes[episode.id] = record

    def end_last_line(self) -> None:
        """Before adding to a log whose writer may have been killed."""
        if self._log.exists() and not self._log.read_bytes().endswith(b"\n"):
            lines = "".join(json.dumps(record) + "\n" for record in self.episodes.values())
            with atomic(self._log) as temporary:
                temporary.write_text(lines, encoding="utf-8")

    def save_results(self) -> None:
        write_json(self.folder / "results.json", FORMAT_VERSION, self.results)


def begin_run(folder: Path, info: Mapping[str, Any]) -> Run:
    """Start a run in `folder`, or resume the one there if it is the same."""
    if not (folder / "run.json").exists():
        for name in ("episodes.jsonl", "results.json", "report.html", "traces"):
            if (folder / name).exists():
                raise PraxisError(f"{folder} holds a {name} of something else. Use another --out.")
        write_json(folder / "run.json", FORMAT_VERSION, info)
    run = Run(folder)
    if changes := differences(run.info, json.loads(json.dumps(info))):
        listed = "; ".join(f"{name} was {a!r} and is {b!r}" for name, (a, b) in changes.items())
        hint = " Give a policy an `identity` to resume it." * ("@unidentified" in listed)
        raise PraxisError(
            f"{folder} holds a run with other settings: {listed:.1000}. "
            f"Repeat those to resume it, or use another --out.{hint}"
        )
    run.end_last_line()
    return run


def differences(a: Mapping[str, Any], b: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The dotted paths at which two nested mappings differ, with both values."""
    found: dict[str, tuple[Any, Any]] = {}
    for key in {**a, **b}:
        first, second = a.get(key), b.get(key)
        if isinstance(first, Mapping) and isinstance(second, Mapping):
            found |= {f"{key}.{path}": pair for path, pair in differences(first, second).items()}
        elif first != second:
            found[key] = (first, second)
    return found


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Refuse a second process on `folder`. The system frees the lock if its holder is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise PraxisError(
            f"another process is running in {folder}. Wait for it, or use another --out."
        ) from None
    with held:
        yield
