"""The base of all settings: strict about meaning, and lenient about letter case."""

import enum
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from praxis_contracts.errors import PraxisError, unknown


class Acts(enum.Enum):
    """Annotate a setting that does not shape the trained weights, so that it never retrains."""

    AT_INFERENCE = enum.auto()
    ON_NO_RESULT = enum.auto()


class ImpossibleCell(PraxisError):
    """Valid members that cannot work together. A grid lists and skips such a point."""


class BadKey(ValueError):
    def __init__(self, key: object, message: str) -> None:
        super().__init__(message)
        self.key = key


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        values: dict[str, Any] = {}
        for key, value in data.items():
            if (name := field_name(key)) not in cls.model_fields:
                raise BadKey(key, unknown("key", key, cls.model_fields))
            if name in values:
                raise BadKey(key, f"{name!r} is given twice. Keep one.")
            kinds = list(_leaves(cls.model_fields[name].annotation))
            items = value if isinstance(value, list) else [value]
            if any(isinstance(item, bool) for item in items) and not {bool, Any} & set(kinds):
                raise BadKey(key, f"{name!r} is not a switch, so it cannot be true or false.")
            words = [kind for kind in kinds if isinstance(kind, str)]
            if isinstance(value, str) and words:
                value = next((word for word in words if word == value.casefold()), value)
                if value not in words and not value.isdigit():
                    raise BadKey(key, unknown(name, value, words))
            values[name] = value
        return values

    def dump(self, *without: Acts) -> dict[str, Any]:
        """Plain data, less the settings that act only in those ways."""

        def plain(value: Any) -> Any:
            if isinstance(value, Settings):
                return value.dump(*without)
            return [plain(item) for item in value] if isinstance(value, tuple) else value

        return {
            name: plain(getattr(self, name))
            for name, field in type(self).model_fields.items()
            if not any(mark in field.metadata for mark in without)
        }

    def replace(self, **changes: Any) -> Self:
        return self.model_validate(vars(self) | changes)

    def smoke(self) -> Self:
        """The same wiring at the smallest size."""
        return self


def field_name(key: object) -> str:
    return str(key).strip().casefold().replace("-", "_")


def _leaves(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    elif arguments := get_args(annotation):
        for argument in arguments:
            if isinstance(argument, type) or get_args(argument) or argument is Any:
                yield from _leaves(argument)
    else:
        yield annotation


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = BeforeValidator(_listed)
"""For a tuple that users may write as its only item."""


def first_problem(error: ValidationError) -> tuple[tuple[Any, ...], str]:
    """The path of the first bad setting, and what is wrong with it."""
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    # Pydantic names each alternative of a union that it tried; users wrote no such key.
    path = tuple(p for p in first["loc"] if isinstance(p, int) or p.isidentifier())
    if isinstance(cause, BadKey):
        return (*path, cause.key), str(cause)
    if cause is not None:
        return path, str(cause)
    if first["type"] == "missing":
        return path, "this key is required. Add it."
    if first["type"] == "too_long":
        return path, "at most {max_length} values are allowed, not {actual_length}.".format(
            **first["ctx"]
        )
    if first["type"] == "model_type":
        return path, f"expected keys with values, not {first['input']!r:.80}."
    return path, f"{first['msg']}, not {first['input']!r:.80}."


def parse[T: BaseModel](kind: type[T], values: Mapping[str, Any]) -> T:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        path, problem = first_problem(error)
        raise PraxisError(f"{'.'.join(map(str, path))}: {problem}".removeprefix(": ")) from None
