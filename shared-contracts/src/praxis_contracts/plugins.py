"""The one loader behind every extension point. Built-in members register the same way."""

import functools
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from praxis_contracts.errors import PraxisError, choose, describe


class Plugins:
    """The members of one entry-point group. Listing them imports none."""

    def __init__(self, kind: str, group: str) -> None:
        self.kind = kind
        self.group = group

    @functools.cached_property
    def _entries(self) -> list[EntryPoint]:
        return list(entry_points(group=self.group))

    def names(self) -> list[str]:
        return sorted({entry.name for entry in self._entries})

    def resolve(self, name: str) -> str:
        return choose(self.kind, name, self.names())

    def load(self, name: str) -> Any:
        name = self.resolve(name)
        entries = {entry.value: entry for entry in self._entries if entry.name == name}
        if len(entries) > 1:
            raise PraxisError(
                f"several packages register the {self.kind} {name!r}: {', '.join(entries)}. "
                "Uninstall or rename one."
            )
        (entry,) = entries.values()
        try:
            return entry.load()
        except Exception as error:
            raise PraxisError(
                f"the {self.kind} {name!r} ({entry.value}) failed to load: {describe(error)}"
            ) from error
