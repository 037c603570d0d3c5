"""From a study file to its cells and to the pairs of them that differ in one declared value."""

import copy
import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError

from praxis_contracts import PraxisError
from praxis_eval.records import differences
from praxis_eval.report.phrases import setting
from praxis_vla.axis import as_mapping
from praxis_vla.cell import AXES
from praxis_vla.interpret.config import InterpretConfig
from praxis_vla.settings import Acts, ImpossibleCell, OneOrMore, Settings, field_name, first_problem
from praxis_vla.study.baselines import Baseline, Baselines
from praxis_vla.study.experiment import Experiment, Misplaced, flatten, folder_name, resolve
from praxis_vla.study.source import Place, StudyFile

MAX_POINTS = 1024

_Values = dict[str, Annotated[list[Any], OneOrMore, Field(min_length=1)]]
_PAIRING = ("benchmark", "tasks", "episodes", "seed", "name")


class _Document(Settings):
    name: str | None = None
    question: str | None = None
    data: Any
    cell: Any
    train: Any = None
    eval: Any
    vary: _Values | None = None
    sweeps: dict[str, Any] | None = None
    interpret: Any = False
    baselines: Baselines | None = None
    seeds: Annotated[tuple[Annotated[int, Field(ge=0, lt=2**31)], ...], OneOrMore] = Field(
        (0,), min_length=1, max_length=100
    )


@dataclass(eq=False)
class Point:
    name: str
    experiment: Experiment
    facts: dict[str, Any]


@dataclass(frozen=True)
class Comparison:
    sweep: str
    a: Point
    b: Point
    path: str
    values: tuple[str, str]


@dataclass
class Plan:
    name: str
    question: str | None
    seeds: tuple[int, ...]
    interpret: InterpretConfig | None
    baselines: dict[str, Baseline]
    points: list[Point] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    skipped: list[dict[str, str]] = field(default_factory=list)
    varied: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Choice:
    """One value of one path, and where the file gives it."""

    path: tuple[str, ...]
    value: Any
    place: Place

    @property
    def axis(self) -> str | None:
        return next((axis for axis in AXES if self.path == ("cell", axis)), None)

    @property
    def label(self) -> str:
        return setting(self.value)


def read_plan(path: Path | str) -> Plan:
    return _Planner(StudyFile(Path(path))).plan


class _Planner:
    def __init__(self, file: StudyFile) -> None:
        self._file = file
        try:
            document = _Document.model_validate(file.data)
        except ValidationError as error:
            raise file.error(*first_problem(error)) from None
        if len(set(document.seeds)) < len(document.seeds):
            raise file.error(["seeds"], "a seed is listed twice, and would be counted twice.")
        if document.vary and document.sweeps:
            raise file.error(["sweeps"], "give `vary` or `sweeps`, not both.")
        self._raw = {key: getattr(document, key) for key in Experiment.model_fields}
        self._raw["train"] = self._raw["train"] or {}
        self._base = self._validate(self._raw, ())
        try:
            self._base.facts()
        except ImpossibleCell as error:
            raise file.error(["cell"], f"this cell is impossible: {error}") from None
        self.plan = Plan(
            document.name or file.path.stem,
            document.question,
            document.seeds,
            self._interpret(document.interpret),
            {
                folder_name(name): each.beside(file.path.parent.resolve())
                for name, each in (document.baselines or {}).items()
            },
        )
        if len({name.casefold() for name in self.plan.baselines}) < len(document.baselines or ()):
            raise file.error(["baselines"], "two names would share a folder. Rename one.")
        self._built: dict[str, Experiment] = {}
        self._known: dict[str, Point] = {}
        self._names: set[str] = set()
        self._listed: dict[tuple[str | None, str], set[str]] = defaultdict(set)
        if document.vary:
            self._grid("vary", self._axes(document.vary, ("vary",)), with_base=False)
        else:
            self._point(())
        for name, sweep in (document.sweeps or {}).items():
            if not isinstance(sweep, Mapping):  # `sweeps: {cell.codec: [bin, oat]}`
                self._grid(name, self._axes({name: sweep}, ("sweeps",)), with_base=True)
            elif len(sweep) == 1:
                self._grid(name, self._axes(sweep, ("sweeps", name)), with_base=True)
            else:
                raise file.error(["sweeps", name], "a sweep varies one path. Make it several.")

    def _interpret(self, given: Any) -> InterpretConfig | None:
        if given in (False, None):
            return None
        try:
            config = InterpretConfig.model_validate({} if given is True else given)
        except ValidationError as error:
            path, problem = first_problem(error)
            raise self._file.error(("interpret", *path), problem) from None
        labels = config.labels and self._file.path.parent / Path(config.labels).expanduser()
        if labels and not Path(labels).is_file():
            raise self._file.error(("interpret", "labels"), f"there is no file {labels}.")
        return config.replace(labels=labels and str(labels))

    def _axes(self, values: Mapping[str, Any], place: Place) -> list[list[_Choice]]:
        axes = []
        for dotted, listed in values.items():
            path, here = tuple(map(field_name, dotted.split("."))), (*place, dotted)
            if path == ("eval",) or (path[0] == "eval" and path[1] in _PAIRING):
                raise self._file.error(
                    here, "cells are compared on the same episodes. List several `eval` entries."
                )
            items = listed if isinstance(listed, list) else [listed]
            axes.append([_Choice(path, item, (*here, i)) for i, item in enumerate(items)])
            for choice in filter(lambda choice: choice.axis, axes[-1]):
                self._listed[choice.axis, self._member_name(choice)].add(choice.label)
            self.plan.varied.setdefault(".".join(path), []).extend(map(self._label, axes[-1]))
        if not 0 < math.prod(map(len, axes)) <= MAX_POINTS - len(self.plan.points):
            raise self._file.error(place, f"a study has from 1 to {MAX_POINTS} points.")
        return axes

    def _grid(self, sweep: str, axes: list[list[_Choice]], *, with_base: bool) -> None:
        """Each point is compared, along each axis, with the point that has the base's value
        there, or else with the first possible one."""
        corners = itertools.product(*(range(len(axis)) for axis in axes))
        points = {
            at: self._point([axis[i] for axis, i in zip(axes, at, strict=True)]) for at in corners
        }
        if not any(points.values()):
            reason = self.plan.skipped[-1]["reason"]
            raise self._file.error(axes[0][0].place[:-1], f"no point is possible: {reason}")
        pairs = set()
        for number, axis in enumerate(axes):
            path = ".".join(axis[0].path)
            order = sorted(range(len(axis)), key=lambda i: not self._is_base(axis[i]))
            for at, point in points.items():
                line = [
                    (points[(*at[:number], i, *at[number + 1 :])], self._label(axis[i]))
                    for i in order
                ]
                if with_base:
                    line.insert(0, (self._point(()), self._base_label(axis[0])))
                other, label = next((pair for pair in line if pair[0]), (None, ""))
                if point and other and point is not other and (other, point) not in pairs:
                    pairs.add((other, point))
                    labels = label, self._label(axis[at[number]])
                    self.plan.comparisons.append(Comparison(sweep, other, point, path, labels))
        if not pairs and len(points) > 1 and all(points.values()):
            raise self._file.error(axes[0][0].place[:-1], "these values change no result.")

    def _member_name(self, choice: _Choice) -> str:
        return getattr(self._member(choice), "name", "none")

    def _known_by_name(self, choice: _Choice) -> bool:
        """It is a member, and the only one of its name in the study."""
        if choice.axis is None:
            return False
        name, base = self._member_name(choice), getattr(self._base.cell, choice.axis)
        return len(self._listed[choice.axis, name]) == 1 and name != getattr(base, "name", None)

    def _label(self, choice: _Choice) -> str:
        return self._member_name(choice) if self._known_by_name(choice) else choice.label

    def _is_base(self, choice: _Choice) -> bool:
        try:
            return self._experiment([choice]) == self._base
        except PraxisError:
            return False

    def _base_label(self, choice: _Choice) -> str:
        value: Any = self._base.dump()
        for key in choice.path:
            value = value[0] if isinstance(value, list) else value
            value = (value or {}).get(key)
        return (value or {}).get("name", "none") if choice.axis else setting(value)

    def _point(self, choices: Sequence[_Choice]) -> Point | None:
        try:
            experiment = self._experiment(choices)
            facts = experiment.facts()
        except ImpossibleCell as error:
            values = ", ".join(f"{'.'.join(c.path)}: {c.label}" for c in choices)
            self.plan.skipped.append({"point": values, "reason": str(error)})
            return None
        if (key := repr(experiment.dump(Acts.ON_NO_RESULT))) not in self._known:
            self._known[key] = Point(self._name(experiment, choices), experiment, facts)
            self.plan.points.append(self._known[key])
        return self._known[key]

    def _experiment(self, choices: Sequence[_Choice]) -> Experiment:
        if (key := repr([(choice.path, choice.value) for choice in choices])) not in self._built:
            self._built[key] = self._build(choices)
        return self._built[key]

    def _build(self, choices: Sequence[_Choice]) -> Experiment:
        raw = copy.deepcopy(self._raw)
        for choice in sorted(choices, key=lambda choice: len(choice.path)):
            value = self._inherit(choice) if choice.axis else choice.value
            _assign(raw, choice.path, copy.deepcopy(value))
        objective = next((choice for choice in choices if choice.axis == "objective"), None)
        if objective and not self._member(objective).needs_codec:
            _assign(raw, ("cell", "codec"), None)
        return self._validate(raw, choices)

    def _member(self, choice: _Choice) -> Any:
        try:
            return AXES[choice.axis or ""].parse(choice.value)
        except ValidationError as error:
            path, problem = first_problem(error)
            raise self._file.error((*choice.place, *path), problem) from None
        except ValueError as error:
            raise self._file.error(choice.place, str(error)) from None

    def _inherit(self, choice: _Choice) -> Any:
        """A member named in a grid keeps the base's settings that mean the same for it."""
        member, base = self._member(choice), getattr(self._base.cell, choice.axis or "")
        if member is None or base is None:
            return choice.value
        given = {field_name(key): value for key, value in as_mapping(choice.value).items()}
        return base.shared_with(type(member)) | given

    def _validate(self, raw: dict[str, Any], choices: Sequence[_Choice]) -> Experiment:
        try:
            return resolve(Experiment.model_validate(raw), self._file.path.parent)
        except ValidationError as error:
            place, problem = first_problem(error)
        except Misplaced as error:
            place, problem = error.place, str(error)
        keys = [field_name(part) for part in place if not isinstance(part, int)]

        def shared(choice: _Choice) -> int:
            return len(list(itertools.takewhile(bool, map(str.__eq__, choice.path, keys))))

        # The base is valid, so in a grid the fault lies with the nearest of the varied values.
        raise self._file.error(max(choices, key=shared).place if choices else place, problem)

    def _name(self, experiment: Experiment, choices: Sequence[_Choice]) -> str:
        """The members' names, then each declared setting that is not the base's."""
        members = [
            c if self._known_by_name(c) else _Choice(c.path, self._member_name(c), c.place)
            for c in choices
            if c.axis
        ]
        plain = self._experiment(members) if members else self._base
        changed = differences(flatten(plain), flatten(experiment))
        changed.pop("cell.quantize", None)  # It is part of a cell's own name.
        notes = [f"{path.rpartition('.')[2]}={setting(new)}" for path, (_, new) in changed.items()]
        name = stem = folder_name("+".join([experiment.cell.name, *dict.fromkeys(notes)]))
        for number in itertools.count(2):
            if name.casefold() not in self._names:
                break
            name = f"{stem}+{number}"
        self._names.add(name.casefold())
        return name


def _assign(container: Any, path: Sequence[str], value: Any) -> None:
    if isinstance(container, list):  # Each `eval` entry, or each dataset.
        for number, item in enumerate(container):
            container[number] = {"path": item} if isinstance(item, str) else item
            _assign(container[number], path, value)
        return
    key = next((key for key in container if field_name(key) == path[0]), path[0])
    if len(path) == 1:
        container[key] = value
        return
    inner = container.get(key, "smolvlm" if path[0] == "backbone" else None)
    if not isinstance(inner, dict | list):
        inner = {} if inner is None else {"path" if path[0] == "dataset" else "name": inner}
    container[key] = inner
    _assign(inner, path[1:], value)
