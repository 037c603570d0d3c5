"""A driver under one protocol: what the name on the command line resolves to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from praxis_contracts.errors import PraxisError, choose
from praxis_eval.config import MAX_EPISODES, parse_settings
from praxis_eval.drivers import DRIVERS, Driver, Protocol
from praxis_eval.episodes import Episode, simulator_seed


class Benchmark:
    def __init__(
        self, name: str, protocol: str | None = None, overrides: Mapping[str, Any] | None = None
    ) -> None:
        plugin, colon, argument = name.partition(":")
        plugin = DRIVERS.resolve(plugin)
        kind: type[Driver] = DRIVERS.load(plugin)
        if kind.takes_argument != bool(argument):
            raise PraxisError(f"write the benchmark as {plugin}{':ID' * kind.takes_argument}.")
        if not all(isinstance(each, Protocol) for each in kind.protocols.values() or [None]):
            raise PraxisError(
                f"{plugin}'s `protocols` must map names to praxis_eval.drivers.Protocol objects, "
                "as in {'windy': Protocol(settings={'wind': 2})}."
            )
        self.name = plugin + colon + argument
        self.protocol = choose("protocol", protocol or next(iter(kind.protocols)), kind.protocols)
        stock = kind.protocols[self.protocol].settings
        what = f"{plugin} setting"
        self._stock = parse_settings(kind.settings_type, dict(stock), what).model_dump(mode="json")
        settings = parse_settings(kind.settings_type, {**stock, **(overrides or {})}, what)
        self.driver = kind(settings, argument)

    def describe_protocol(self) -> dict[str, Any]:
        protocol = self.driver.protocols[self.protocol]
        settings = self.driver.settings.model_dump(mode="json")
        return {
            "name": self.protocol,
            "version": protocol.version,
            "comparable": protocol.comparable,
            "settings": settings,
            "overrides": {k: v for k, v in settings.items() if v != self._stock[k]},
        }

    def select(self, names: Sequence[str]) -> list[str]:
        """The tasks that these names of tasks and groups stand for, each once."""
        tasks = self.driver.tasks()
        members: dict[str, list[str]] = {task: [task] for task in tasks}
        for task, group in tasks.items():
            for whole in {group or task, task.partition("/")[0]} - {task}:
                members.setdefault(whole, []).append(task)
        names = names or self.driver.default_tasks()
        chosen = [name if name in members else choose("task", name, members) for name in names]
        return list(dict.fromkeys(task for name in chosen for task in members[name]))

    def episode(self, task: str, index: int, seed: int, *, collect: bool = False) -> Episode:
        if not collect and (first := self.driver.first_seed(seed)) is not None:
            return Episode(self.name, self.protocol, task, index, first + index)
        seed = simulator_seed(self.name, task, index, seed, collect=collect)
        return Episode(self.name, self.protocol, task, index, seed)

    def plan(self, tasks: Sequence[str], count: int, seed: int) -> list[Episode]:
        self.check_count(tasks, count)
        return [self.episode(task, index, seed) for task in tasks for index in range(count)]

    def check_count(self, tasks: Sequence[str], count: int) -> None:
        if len(tasks) * count > MAX_EPISODES:
            raise PraxisError(f"a run holds at most {MAX_EPISODES:,} episodes. Split it by task.")
        for task in tasks:
            if count > (starts := self.driver.starts(task) or count):
                raise PraxisError(
                    f"{task} has {starts} start states, so {count} episodes would repeat some. "
                    f"Ask for at most {starts}."
                )

    def require_expert(self, tasks: Sequence[str]) -> None:
        if lacking := [task for task in tasks if not self.driver.has_expert(task)]:
            raise PraxisError(
                f"{self.name} has no expert for {lacking[0]}. Bring a policy or data."
            )
