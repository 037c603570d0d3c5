"""Record a benchmark's scripted expert as a LeRobot dataset."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from praxis_contracts import PraxisError
from praxis_contracts.progress import track
from praxis_contracts.storage import require_empty
from praxis_eval.benchmark import Benchmark
from praxis_eval.engine.rollout import Outcome, Playback
from praxis_eval.engine.scheduler import Engine, default_workers
from praxis_eval.episodes import Episode
from praxis_eval.search import first_successes
from praxis_vla.data.config import CollectConfig
from praxis_vla.data.writer import Demonstration, write_dataset


def collect(config: CollectConfig, folder: Path) -> None:
    """The first successful episodes of each task, from seeds that evaluation never uses."""
    require_empty(folder)
    benchmark = Benchmark(config.benchmark, config.protocol, config.settings)
    tasks = benchmark.select(config.tasks)
    benchmark.require_expert(tasks)
    workers = min(config.workers or default_workers(), len(tasks) * config.episodes)
    with Engine(benchmark, tasks, workers, config.timeout) as engine:
        trials = [Playback(screen=True)] * benchmark.driver.screens
        trials.append(Playback(max_steps=config.max_steps))
        candidate = functools.partial(benchmark.episode, seed=config.seed, collect=True)
        episodes = first_successes(engine, tasks, config.episodes, candidate, trials)
        demonstrations = (
            Demonstration(str(o.instruction), o.frames, o.trace["states"], o.trace["actions"])
            for o in track(
                _film(engine, episodes, config, 2 * workers), "Collecting", len(episodes)
            )
        )
        about = {
            "protocol": benchmark.describe_protocol(),
            "versions": engine.describe()["versions"],
            "episodes": [episode.id for episode in episodes],
        }
        write_dataset(folder, engine.contract, demonstrations, about, video=config.video)


def _film(
    engine: Engine, episodes: Sequence[Episode], config: CollectConfig, ahead: int
) -> Iterator[Outcome]:
    """In the order given, with at most `ahead` episodes' pictures in memory."""
    for group in itertools.batched(episodes, ahead, strict=False):
        waiting, ready = list(group), {}
        filming = Playback(max_steps=config.max_steps, film_every=1)
        for outcome in engine.play(group, None, filming):
            if outcome.status != "success":
                raise PraxisError(
                    outcome.error or f"{outcome.episode.id} succeeded once and failed when filmed."
                )
            ready[outcome.episode] = outcome
            while waiting and waiting[0] in ready:
                yield ready.pop(waiting.pop(0))
