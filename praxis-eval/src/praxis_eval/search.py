"""The first episodes of each task that pass a trial, whatever the number of workers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from praxis_contracts import PraxisError
from praxis_contracts.progress import track
from praxis_eval.benchmark import Benchmark
from praxis_eval.engine.rollout import Playback
from praxis_eval.engine.scheduler import Engine
from praxis_eval.episodes import Episode

_TRIES_FOR_AN_EPISODE = 10
_SPARE_TRIES = 20


def accepted_episodes(
    engine: Engine, benchmark: Benchmark, tasks: Sequence[str], count: int, seed: int
) -> list[Episode]:
    """Where a benchmark screens its seeds, an index counts those that were accepted."""
    if not benchmark.driver.screens:
        return benchmark.plan(tasks, count, seed)
    found = first_successes(
        engine, tasks, count, lambda t, i: benchmark.episode(t, i, seed), [Playback(screen=True)]
    )
    return [replace(episode, index=number % count) for number, episode in enumerate(found)]


def first_successes(
    engine: Engine,
    tasks: Sequence[str],
    count: int,
    candidate: Callable[[str, int], Episode],
    trials: Iterable[Playback],
) -> list[Episode]:
    """The expert must succeed in each of the trials. Nothing is rendered."""
    found: dict[str, list[Episode]] = {task: [] for task in tasks}
    tried = dict.fromkeys(tasks, 0)
    while lacking := {task: n for task in tasks if (n := count - len(found[task]))}:
        attempts = []
        for task, more in lacking.items():
            if tried[task] >= _TRIES_FOR_AN_EPISODE * count + _SPARE_TRIES:
                raise PraxisError(
                    f"the expert solved {task} only {len(found[task])} times in {tried[task]}. "
                    "Raise `max_steps` if you lowered it, or leave the task out. If the driver is "
                    "yours, check its `expert` and when its `step` reports success."
                )
            attempts += [candidate(task, i) for i in range(tried[task], tried[task] + more)]
            tried[task] += more
        for trial in trials:
            passed = []
            for outcome in track(engine.play(attempts, None, trial), "Trying seeds", len(attempts)):
                if outcome.error:
                    raise PraxisError(f"the search for seeds stopped at {outcome.error}")
                passed += [outcome.episode] * (outcome.status == "success")
            attempts = passed
        for episode in attempts:
            found[episode.task].append(episode)
    return [each for task in tasks for each in sorted(found[task], key=lambda e: e.index)]
