"""The check that a driver's author calls: `check_driver("my-benchmark")`."""

import numpy as np

from praxis_contracts import PolicySpec
from praxis_contracts.conformance import checking, expect
from praxis_eval.benchmark import Benchmark
from praxis_eval.engine.rollout import Outcome, Playback
from praxis_eval.engine.scheduler import Engine
from praxis_eval.policies import RandomPolicy
from praxis_eval.search import accepted_episodes

_STEPS_TO_MOVE = 50


class _Watching(RandomPolicy):
    spec = PolicySpec()


@checking("driver")
def check_driver(
    name: str,
    task: str | None = None,
    protocol: str | None = None,
    steps: int = 4,
    *,
    still: bool = False,
) -> None:
    """Play a task through the real engine, and raise ContractError at the first broken promise.

    `still` says that its pictures are meant to stay the same throughout an episode.
    """
    benchmark = Benchmark(name, protocol)
    for other_protocol in benchmark.driver.protocols:
        Benchmark(name, other_protocol)
    task = benchmark.select([task] if task else [])[0]
    count = min(benchmark.driver.starts(task) or 2, 2)
    filmed = Playback(max_steps=steps, film_every=steps)

    def play(episodes: list, policy: RandomPolicy | None, playback: Playback) -> list[Outcome]:
        outcomes = list(engine.play(episodes, policy, playback))
        for outcome in outcomes:
            expect(not (problem := outcome.error or outcome.retried_after), f"{problem}")
        return outcomes

    with Engine(benchmark, [task], workers=1) as engine:
        first, *others = accepted_episodes(engine, benchmark, [task], count, seed=0)
        fresh, *later, again = play([first, *others, first], RandomPolicy(), filmed)
        expect(
            _same(fresh, again),
            "an episode differs when it is played after another. `reset` must depend on the "
            "episode's index and seed alone",
        )
        for other in later:
            expect(
                not _same(fresh, other, until=1),
                "two episodes start alike. `reset` must use the episode's index or seed",
            )
        (watched,) = play([first], _Watching(), filmed)
        expect(_same(fresh, watched), "rendering changes the episode. `images` must only look")
        stated = engine.describe()["instructions"][task]
        expect(
            stated in (None, fresh.instruction),
            f"`instruction` gives {stated!r}, and `reset` gives {fresh.instruction!r}",
        )
        for role in ("hand", "target", "goal"):
            shape = fresh.trace.get(f"objects.{role}", np.zeros((1, 3))).shape[1:]
            expect(shape == (3,), f"the object {role!r} must be x, y and z, not of shape {shape}")
        if has_expert := benchmark.driver.has_expert(task):
            play([first], None, Playback(max_steps=steps))
        if engine.contract.cameras and not (still or _moves(fresh)):
            longer = Playback(max_steps=_STEPS_TO_MOVE, film_every=1)
            expect(
                any(
                    map(_moves, play([first, *others], None if has_expert else _Watching(), longer))
                ),
                "no picture changes during an episode. `images` must draw the present state. If "
                "they are meant to stay the same, pass still=True",
            )


def _moves(outcome: Outcome) -> bool:
    first, *later = outcome.frames
    return any(not np.array_equal(first[name], frame[name]) for frame in later for name in first)


def _same(a: Outcome, b: Outcome, until: int | None = None) -> bool:
    names = [name for name in a.trace if name.startswith(("states", "objects."))]
    pairs = [(a.trace[name][:until], b.trace[name][:until]) for name in names]
    for one, other in zip(a.frames[:until], b.frames, strict=False):
        pairs += [(one[camera], other[camera]) for camera in one]
    return all(np.array_equal(x, y) for x, y in pairs)
