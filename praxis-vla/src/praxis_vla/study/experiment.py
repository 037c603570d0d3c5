"""One point of a study with every default resolved: its data, cell, training and evaluations."""

import functools
import json
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from praxis_contracts import PraxisError
from praxis_eval.benchmark import Benchmark
from praxis_eval.engine.scheduler import Engine
from praxis_vla.cell import AXES, CellConfig
from praxis_vla.data.config import BenchmarkConfig, DataConfig
from praxis_vla.settings import Acts, ImpossibleCell, OneOrMore, Settings
from praxis_vla.train.config import TrainConfig

_SMOKE_STEPS = 6


class EvalEntry(BenchmarkConfig):
    name: str | None = None
    """By default the benchmark's."""
    episodes: int | None = Field(None, ge=1, le=1_000_000)
    """For each task. By default the benchmark's usual number."""
    execute: int | None = Field(None, ge=1)
    batch_size: int | None = Field(None, ge=1)
    """By default 1 on a CPU, where rollouts then repeat exactly, and no limit on a GPU."""

    def smoke(self) -> Self:
        return self.replace(tasks=self.tasks[:1], episodes=1, max_steps=_SMOKE_STEPS)


class Experiment(Settings):
    data: DataConfig
    cell: CellConfig
    train: TrainConfig = TrainConfig()
    eval: Annotated[tuple[EvalEntry, ...], OneOrMore] = Field(min_length=1)

    def facts(self) -> dict[str, Any]:
        """What follows from the settings. Raises ImpossibleCell if they cannot work together."""
        first = self.eval[0]
        facts = self.cell.facts(benchmark_of(first).driver.contract(first.tasks[0]).action.dim)
        if (execute := max(entry.execute or 0 for entry in self.eval)) > self.cell.horizon:
            raise ImpossibleCell(
                f"eval.execute is {execute}, and a chunk has only cell.horizon = "
                f"{self.cell.horizon} steps."
            )
        if self.cell.head and (pace := self.cell.head.pace(self.cell.horizon)):
            if any(pace != (entry.execute or self.cell.horizon) for entry in self.eval):
                raise ImpossibleCell(
                    f"the head keeps a history at every {pace} steps. Give each `eval` that "
                    "`execute`."
                )
            if pace % self.data.stride:
                raise ImpossibleCell(
                    f"the head sees every {pace}th step, and data.stride = {self.data.stride} "
                    "skips some of those. Use a stride that divides it."
                )
        cache = "on" if self.caches_features else "off: pictures are augmented or the tower trains"
        return facts | {"feature cache": cache}

    @property
    def videos(self) -> DataConfig:
        """What latent actions are learned from."""
        if not (self.cell.latent_actions and self.cell.latent_actions.videos):
            return self.data
        sources = [each.replace(video_only=True) for each in self.cell.latent_actions.videos]
        return self.data.replace(collect=None, dataset=sources, tail="repeat")

    @property
    def caches_features(self) -> bool:
        return not self.train.augment and self.cell.backbone.tune != "full"

    def smoke(self) -> Self:
        parts = {name: getattr(self, name).smoke() for name in ("data", "cell", "train")}
        return self.replace(**parts, eval=[entry.smoke() for entry in self.eval])


def flatten(experiment: Experiment) -> dict[str, Any]:
    """Each setting that can change a result, by its dotted path."""
    flat: dict[str, Any] = {}

    def walk(value: Any, path: str) -> None:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            for number, item in enumerate(value):
                walk(item, path if len(value) == 1 else f"{path}[{number}]")
        elif isinstance(value, dict):
            for key, inner in value.items():
                member = key == "name" and path.removeprefix("cell.") in AXES
                walk(inner, path if member else f"{path}.{key}".removeprefix("."))
        else:
            flat[path] = "none" if value is None and path.removeprefix("cell.") in AXES else value

    walk(experiment.dump(Acts.ON_NO_RESULT), "")
    return flat


class Misplaced(PraxisError):
    def __init__(self, place: tuple[Any, ...], problem: str) -> None:
        super().__init__(problem)
        self.place = place


def benchmark_of(config: BenchmarkConfig) -> Benchmark:
    return _benchmark(config.benchmark, config.protocol, json.dumps(config.settings))


@functools.lru_cache(maxsize=64)
def _benchmark(name: str, protocol: str | None, settings: str) -> Benchmark:
    return Benchmark(name, protocol, json.loads(settings))


def simulator_facts(config: BenchmarkConfig) -> dict[str, Any]:
    """What a real worker reports. Raises PraxisError with the fix if none can start."""
    return _simulator_facts(benchmark_of(config), config.tasks)


@functools.lru_cache(maxsize=64)
def _simulator_facts(benchmark: Benchmark, tasks: tuple[str, ...]) -> dict[str, Any]:
    with Engine(benchmark, tasks, workers=1) as engine:
        return engine.describe()


def resolve(experiment: Experiment, beside: Path) -> Experiment:
    """Spell out tasks, protocols and paths, so that equal experiments have equal settings."""
    data, cell = experiment.data, experiment.cell
    if data.collect is not None:
        data = data.replace(collect=_resolve_benchmark(data.collect, ("data", "collect")))
    sources = [
        source.replace(path=_local(source.path, beside, ("data", "dataset", number)))
        for number, source in enumerate(data.dataset)
    ]
    for axis, key in (("backbone", "model"), ("codec", "pretrained")):
        path = getattr(member := getattr(cell, axis), key, None)
        if path and (found := _local(path, beside, ("cell", axis, key))) != path:
            given = {name: getattr(member, name) for name in member.model_fields_set}
            cell = cell.replace(**{axis: given | {key: found}})
    if any(source.video_only for source in sources):
        raise Misplaced(("data", "dataset"), "a cell needs actions, so `video_only` cannot be set.")
    if cell.head is not None:
        cell = cell.replace(head=cell.head.paced(experiment.eval[0].execute or cell.horizon))
    if (latent := cell.latent_actions) and latent.videos:
        place = "cell", "latent_actions", "videos"
        videos = [each.replace(path=_local(each.path, beside, place)) for each in latent.videos]
        cell = cell.replace(latent_actions=latent.model_copy(update={"videos": tuple(videos)}))
    entries = [_resolve_benchmark(entry, ("eval", i)) for i, entry in enumerate(experiment.eval)]
    benchmarks = [entry.benchmark for entry in entries]
    for number, entry in enumerate(entries):
        repeated = benchmarks.count(entry.benchmark) > 1
        name = entry.name or entry.benchmark + f"-{number + 1}" * repeated
        entries[number] = entry.replace(name=folder_name(name))
    if len({str(entry.name).casefold() for entry in entries}) < len(entries):
        raise Misplaced(("eval",), "two evaluations have one name. Rename one.")
    return experiment.replace(data=data.replace(dataset=sources), cell=cell, eval=entries)


def _resolve_benchmark[T: BenchmarkConfig](config: T, place: tuple[Any, ...]) -> T:
    key = "benchmark"
    try:
        _benchmark(config.benchmark, None, "{}")
        key = "protocol"
        _benchmark(config.benchmark, config.protocol, "{}")
        key = "settings"
        benchmark = benchmark_of(config)
        key = "tasks"
        tasks = benchmark.select(config.tasks)
        changes: dict[str, Any] = {"tasks": tasks, "protocol": benchmark.protocol}
        if isinstance(config, EvalEntry):
            key = "episodes"
            changes["episodes"] = config.episodes or benchmark.driver.episodes
            benchmark.check_count(tasks, changes["episodes"])
        else:
            benchmark.require_expert(tasks)
    except PraxisError as error:
        raise Misplaced((*place, key), str(error)) from None
    overrides = benchmark.describe_protocol()["overrides"]
    return config.replace(benchmark=benchmark.name, settings=overrides, **changes)


def _local(name: str, beside: Path, place: tuple[Any, ...]) -> str:
    """A folder beside the study file or in the working folder; otherwise a Hub id."""
    path = Path(name).expanduser()
    found = {(root / path).resolve() for root in (beside, Path.cwd()) if (root / path).is_dir()}
    if len(found) > 1:
        raise Misplaced(
            place, f"{name!r} could be {' or '.join(map(str, found))}. Give it in full."
        )
    if not found and not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*|tiny", name, re.ASCII):
        raise Misplaced(place, f"there is no folder {name!r}, and it is no Hub id like owner/name.")
    return str(found.pop()) if found else name


def folder_name(text: str) -> str:
    return re.sub(r"[^\w+=.,-]+", "_", text).strip("._")[:150] or "_"
