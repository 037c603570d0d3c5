"""A study file as plain data that remembers the line of every value."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode

from praxis_contracts import PraxisError
from praxis_vla.settings import field_name

MAX_BYTES = 2**20
MAX_DEPTH = 20
MAX_VALUES = 200_000
"""Counted after aliases are expanded."""

Place = tuple[Any, ...]


class StudyFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Place, int] = {}
        self._values = 0
        if not path.is_file():
            raise PraxisError(f"there is no study file {path}. `praxis-vla example` prints one.")
        if path.stat().st_size > MAX_BYTES:
            raise PraxisError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a study file.")
        self._yaml = YAML(typ="safe", pure=True)
        try:
            root = self._yaml.compose(path.read_bytes())
            if not isinstance(root, MappingNode):
                raise PraxisError(f"{path} must hold the keys data, cell, train and eval.")
            self.data: dict[Any, Any] = self._convert(root, ())
        except RecursionError:
            raise PraxisError(
                f"{path} is nested over {MAX_DEPTH} levels deep. Flatten it."
            ) from None
        except (YAMLError, ValueError) as error:
            mark = getattr(error, "problem_mark", None)
            line = f", line {mark.line + 1}" if mark else ""
            problem = getattr(error, "problem", None) or error
            raise PraxisError(
                f"{path}{line}: this is not valid YAML ({problem}). Save it as UTF-8, indent with "
                "spaces, and put quotes around text that holds a colon."
            ) from None

    def _convert(self, node: Any, place: Place) -> Any:
        self._values += 1
        if len(place) > MAX_DEPTH or self._values > MAX_VALUES:
            raise self.error(
                place[:3], f"over {MAX_DEPTH} levels or {MAX_VALUES:,} values. Simplify it."
            )
        self._lines.setdefault(_plain(place), node.start_mark.line + 1)
        if isinstance(node, SequenceNode):
            return [self._convert(item, (*place, i)) for i, item in enumerate(node.value)]
        if not isinstance(node, MappingNode):
            as_text = node.tag.endswith(":timestamp")  # As in `name: 2027-01-04`.
            return node.value if as_text else self._yaml.constructor.construct_object(node)
        merged: dict[Any, Any] = {}
        own: dict[Any, Any] = {}
        for key, value in node.value:
            if key.tag.endswith(":merge"):
                parts = self._convert(value, (*place, "<<"))
                for part in reversed(parts) if isinstance(parts, list) else [parts]:
                    merged.update(part)
                continue
            name, line = str(key.value), key.start_mark.line + 1
            if (inner := _plain((*place, name))) in self._lines and "<<" not in place:
                first, self._lines[inner] = self._lines[inner], line
                raise self.error(inner, f"duplicate key {name!r}, first on line {first}. Keep one.")
            self._lines[inner] = line
            own[name] = self._convert(value, (*place, name))
        return merged | own

    def error(self, place: Sequence[Any], problem: str) -> PraxisError:
        """It names the line of `place`, or of the nearest value that holds it."""
        found: Place = ()
        for part in _plain(place):  # Short forms leave levels out, as `eval:` does for a list.
            if (*found, part) in self._lines:
                found = (*found, part)
        line = f", line {self._lines[found]}" if found else ""
        shown = [
            part
            for i, part in enumerate(place)
            if not isinstance(part, int) or _plain(place[: i + 1]) in self._lines
        ]
        path = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in shown).removeprefix(".")
        return PraxisError(f"{self.path}{line}: {path}{': ' * bool(path)}{problem}")


def _plain(place: Sequence[Any]) -> Place:
    return tuple(part if isinstance(part, int) else field_name(part) for part in place)
