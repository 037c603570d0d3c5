"""Record a benchmark's scripted expert as a LeRobot dataset."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from praxis_contracts import IMAGES, STATE, Contract, PraxisError
from praxis_contracts.progress import track
from praxis_contracts.storage import write_json
from praxis_eval.benchmark import Benchmark
from praxis_eval.engine.rollout import Outcome, Playback
from praxis_eval.engine.scheduler import Engine, default_workers
from praxis_eval.episodes import Episode
from praxis_vla.data.config import CollectConfig
from praxis_vla.data.corpus import SIDECAR_VERSION
from praxis_vla.data.lerobot import SIDECAR

_TRIES_FOR_A_SUCCESS = 5
_FPS_WITHOUT_A_RATE = 30


def collect(config: CollectConfig, folder: Path) -> None:
    """The first successful episodes of each task, from seeds that evaluation never uses."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise PraxisError(f"{folder} is not empty. Name a new folder for the dataset.")
    benchmark = Benchmark(config.benchmark, config.protocol, config.settings)
    tasks = benchmark.select(config.tasks)
    benchmark.require_expert(tasks)
    workers = min(config.workers or default_workers(), len(tasks) * config.episodes)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        Engine(benchmark, tasks, workers, config.timeout) as engine,
        tempfile.TemporaryDirectory(prefix=".collect-", dir=folder.parent) as scratch,
    ):
        episodes = _successes(engine, benchmark, tasks, config)
        root = Path(scratch, "dataset")
        filmed = track(_film(engine, episodes, config, 2 * workers), "Collecting", len(episodes))
        write_dataset(root, engine.contract, filmed, video=config.video)
        about = {
            "contract": engine.describe()["contract"],
            "protocol": benchmark.describe_protocol(),
            "versions": engine.describe()["versions"],
            "episodes": [episode.id for episode in episodes],
        }
        write_json(root / SIDECAR, SIDECAR_VERSION, about)
        shutil.rmtree(root / "images", ignore_errors=True)  # The writer's emptied scratch folders.
        root.replace(folder)


def _play(engine: Engine, episodes: Sequence[Episode], playback: Playback) -> Iterator[Outcome]:
    for outcome in engine.play(episodes, None, playback):
        if outcome.error:
            raise PraxisError(f"collection stopped at {outcome.error}")
        yield outcome


def _successes(
    engine: Engine, benchmark: Benchmark, tasks: Sequence[str], config: CollectConfig
) -> list[Episode]:
    """Found without rendering, so that no failed attempt is ever drawn."""
    found: dict[str, list[Episode]] = {task: [] for task in tasks}
    tried = dict.fromkeys(tasks, 0)
    while lacking := {t: n for t in tasks if (n := config.episodes - len(found[t]))}:
        attempts = []
        for task, count in lacking.items():
            if tried[task] >= _TRIES_FOR_A_SUCCESS * config.episodes + 10:
                raise PraxisError(
                    f"the expert solved {task} only {len(found[task])} times in {tried[task]}. "
                    "Raise `max_steps` if you lowered it, or leave the task out."
                )
            indices = range(tried[task], tried[task] + count)
            attempts += [benchmark.episode(task, i, config.seed, collect=True) for i in indices]
            tried[task] += count
        for outcome in _play(engine, attempts, Playback(max_steps=config.max_steps)):
            if outcome.status == "success":
                found[outcome.episode.task].append(outcome.episode)
    return [each for task in tasks for each in sorted(found[task], key=lambda e: e.index)]


def _film(
    engine: Engine, episodes: Sequence[Episode], config: CollectConfig, ahead: int
) -> Iterator[Outcome]:
    """In the order given, with at most `ahead` episodes' pictures in memory."""
    for group in itertools.batched(episodes, ahead):
        waiting, ready = list(group), {}
        for outcome in _play(engine, group, Playback(max_steps=config.max_steps, film_every=1)):
            if outcome.status != "success":
                raise PraxisError(
                    f"{outcome.episode.id} succeeded once and then failed when filmed."
                )
            ready[outcome.episode] = outcome
            while waiting and waiting[0] in ready:
                yield ready.pop(waiting.pop(0))


def write_dataset(
    root: Path, contract: Contract, outcomes: Iterable[Outcome], *, video: bool
) -> None:
    os.environ.setdefault("SVT_LOG", "1")  # The video encoder would print its settings each time.
    import datasets
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    datasets.disable_progress_bars()
    features: dict[str, Any] = {
        STATE: {"dtype": "float32", "shape": (contract.state_dim,), "names": None},
        "action": {
            "dtype": "float32",
            "shape": contract.action.shape,
            "names": list(contract.action.names),
        },
    }
    for camera, size in contract.cameras.items():
        features[IMAGES + camera] = {
            "dtype": "video" if video else "image",
            "shape": (*size, 3),
            "names": ["height", "width", "channels"],
        }
    fps = round(contract.rate_hz or _FPS_WITHOUT_A_RATE)
    dataset = LeRobotDataset.create(
        "local/collected", fps, features, root, use_videos=video, video_backend="pyav"
    )
    try:
        for outcome in outcomes:
            # Frame t holds what was seen before action t.
            steps = zip(
                outcome.frames, outcome.trace["states"], outcome.trace["actions"], strict=False
            )
            for images, state, action in steps:
                frame = {
                    STATE: state,
                    "action": action.astype(np.float32),
                    "task": outcome.instruction,
                }
                dataset.add_frame(frame | {IMAGES + name: image for name, image in images.items()})
            dataset.save_episode(parallel_encoding=False)
    finally:
        dataset.finalize()
