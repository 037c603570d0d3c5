"""Film recorded episodes by playing their actions again."""

import io
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

import av
import numpy as np

from praxis_contracts import ActionSpec, Observation, PolicySpec, PraxisError
from praxis_eval.benchmark import Benchmark
from praxis_eval.engine.rollout import Outcome, Playback
from praxis_eval.engine.scheduler import Engine, default_workers
from praxis_eval.records import Run, differences

_FPS = 20


class _Recording:
    """Plays each episode's stored actions as one chunk."""

    spec = PolicySpec(cameras=())

    def __init__(self, actions: Mapping[str, np.ndarray]) -> None:
        self._actions = actions

    def reset(self, episode_ids: Sequence[str]) -> None:
        pass

    def act(
        self,
        observations: Sequence[Observation],
        *,
        action_spec: ActionSpec,
        episode_ids: Sequence[str],
    ) -> np.ndarray:
        if observations[0]["step"]:
            raise PraxisError("the episode went on past its recorded end.")
        return self._actions[episode_ids[0]][None]


def replay(run: Run, episode_ids: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """An MP4 of each episode, which must pass through the recorded states to the recorded end.

    Without cameras an episode is still verified, and its video is empty.
    """
    traces = {name: run.trace(name) for name in episode_ids}
    episodes = [run.episode(name) for name in traces]
    protocol = run.info["protocol"]
    recorded = Benchmark(run.info["benchmark"], protocol["name"], protocol["settings"])
    settings = {**protocol["settings"], **recorded.driver.film_settings()}
    benchmark = Benchmark(recorded.name, recorded.protocol, settings)
    rate = run.info["contract"]["rate_hz"] or _FPS
    every = max(round(rate / _FPS), 1)
    if limit := protocol["overrides"].get(
        "max_steps"
    ):  # A run's simulator may have had a lower one.
        limit = min(limit, max(record["steps"] for record in run.scored()))
    playback = Playback(max_steps=limit, batch_size=1, film_every=every)
    policy = _Recording({name: trace["actions"] for name, trace in traces.items()})
    tasks = sorted({episode.task for episode in episodes})
    with Engine(benchmark, tasks, min(default_workers(), len(episodes))) as engine:
        for outcome in engine.play(episodes, policy, playback):
            name = outcome.episode.id
            if problem := _mismatch(outcome, run.episodes[name]["status"], traces[name]):
                versions = differences(run.info["versions"], engine.describe()["versions"])
                cause = f"These versions changed: {versions}" if versions else _UNSEEDED
                raise PraxisError(f"{name} does not replay as recorded: {problem} {cause}.")
            yield name, encode_video(outcome.frames, rate / every)


_UNSEEDED = "The trace was edited, or the simulator depends on more than its seed and actions"


def _mismatch(outcome: Outcome, status: str, trace: Mapping[str, np.ndarray]) -> str | None:
    if outcome.error:
        return outcome.error
    if (outcome.status, outcome.steps) != (status, steps := len(trace["actions"])):
        return f"a {status} after {steps} steps is now a {outcome.status} after {outcome.steps}."
    # Another processor may round the last bit differently.
    close = np.isclose(outcome.trace["states"], trace["states"], atol=1e-5).all(axis=1)
    return None if close.all() else f"the robot's state differs from step {close.argmin()}."


def encode_video(frames: Sequence[Mapping[str, np.ndarray]], fps: float) -> bytes:
    """H.264 with the cameras side by side, as browsers play it."""
    if not frames[0]:
        return b""
    height = max(image.shape[0] for image in frames[0].values())
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=Fraction(fps).limit_denominator(100))
        for number, images in enumerate(frames):
            padded = [np.pad(x, [(0, height - len(x)), (0, 0), (0, 0)]) for x in images.values()]
            picture = np.hstack(padded)
            # H.264 needs even sizes.
            picture = np.pad(picture, [(0, height % 2), (0, picture.shape[1] % 2), (0, 0)])
            if not number:
                stream.height, stream.width = picture.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
    return buffer.getvalue()
